package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/runs"
)

func TestAResultThatBreaksItsSchemaBecomesAnError(t *testing.T) {
	result := conforming(runs.Result{Status: "MAYBE", Response: "kept"})
	require.NotNil(t, result.Error)
	assert.Contains(t, result.Error.Message, "/status")
	assert.Equal(t, "kept", result.Response)
}
