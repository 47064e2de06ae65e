// Package schemas embeds the JSON Schemas that the tool advertises and validates against.
package schemas

import _ "embed"

var (
	// Input describes the tool's arguments. It is generated from bridge.Request.
	//
	//go:embed input.json
	Input []byte

	// Result describes the tool's result. It is generated from bridge.Result.
	//
	//go:embed result.json
	Result []byte

	// Review describes a code review. Callers ask for it by name.
	//
	//go:embed review.json
	Review []byte
)
