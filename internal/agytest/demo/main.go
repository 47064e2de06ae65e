// Command demo makes one real MCP call to the real server, with agy scripted to
// answer wrongly at first.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/agytest"
)

const (
	prompt = "How risky is this change?"
	schema = `{"type":"object","properties":{"risk":{"enum":["low","high"]},"files":{"type":"integer"}},` +
		`"required":["risk","files"]}`
	wrong = `{"risk":"medium","files":"three"}`
	right = `{"risk":"high","files":3}`
)

func main() {
	if err := demo(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func demo(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "agy-bridge-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	workspace := agytest.Workspace(filepath.Join(dir, "project"))
	script := agytest.Turns(agytest.Finishes(wrong), agytest.Finishes(right))
	if err := errors.Join(agytest.Build(dir, false), os.Mkdir(string(workspace), 0o700),
		workspace.Save(script)); err != nil {
		return err
	}

	fmt.Println("The server and the MCP call are real. agy is a scripted stand-in: no model is asked.")
	server := exec.Command(filepath.Join(dir, "agy-bridge"), "--agy", filepath.Join(dir, "agy"),
		"--state-dir", filepath.Join(dir, "state"))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "demo"}, nil).Connect(ctx,
		&mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	reply, err := session.CallTool(ctx, &mcp.CallToolParams{
		Name: "cli", Arguments: map[string]any{"prompt": prompt, "cwd": workspace,
			"jsonSchema": json.RawMessage(schema)},
	})
	if err != nil {
		return err
	}
	result := reply.Content[0].(*mcp.TextContent).Text
	messages := workspace.Journal(agytest.Received)
	if reply.IsError || len(messages) != 2 {
		return fmt.Errorf("expected one repair, got %s", result)
	}
	indented, err := json.MarshalIndent(json.RawMessage(result), "", "  ")
	fmt.Printf("\n1. The client asks %q with the schema\n\n%s\n", prompt, schema)
	fmt.Printf("\n2. agy reports SUCCESS, with a wrong answer\n\n%s\n", wrong)
	fmt.Printf("\n3. The bridge sends it back\n\n%s\n", messages[1].Message)
	fmt.Printf("\n4. The client gets the repaired answer in structuredOutput\n\n%s\n", indented)
	return err
}
