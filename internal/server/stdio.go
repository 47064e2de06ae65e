package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

const maxLineBytes = 16 << 20

// stdio is MCP's newline-delimited transport. The SDK's own ends the session on
// one bad line, and drops the replies that are due when the input ends.
type stdio struct {
	log        *slog.Logger
	incoming   chan jsonrpc.Message
	inputEnded chan struct{}
	pending    pending
	gate       gate
	refusals   chan struct{} // It bounds the refusals that wait to be written.

	closed  chan struct{}
	closing sync.Once

	writing sync.Mutex
	out     *bufio.Writer
	hangUp  func() // It is called when a write fails.
}

func newStdio(in io.Reader, out io.Writer, hangUp func(), log *slog.Logger) *stdio {
	s := &stdio{
		log: log, out: bufio.NewWriter(out), hangUp: hangUp, pending: newPending(),
		incoming: make(chan jsonrpc.Message), inputEnded: make(chan struct{}), closed: make(chan struct{}),
		refusals: make(chan struct{}, 1000),
	}
	go s.scan(in)
	return s
}

func (s *stdio) Connect(context.Context) (mcp.Connection, error) { return s, nil }

func (s *stdio) SessionID() string { return "" }

func (s *stdio) Close() error {
	s.closing.Do(func() { close(s.closed) })
	return nil
}

// Read hides the end of the input until Close, because the SDK writes no replies after it.
func (s *stdio) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-s.incoming:
		return message, nil
	case <-s.closed:
		return nil, io.EOF
	}
}

// scan decodes the input, answering a bad line with an error and carrying on.
func (s *stdio) scan(in io.Reader) {
	defer close(s.inputEnded)
	for lines := text.NewLines(in, maxLineBytes); ; {
		line, err := lines.Next()
		if errors.Is(err, text.ErrTooLong) {
			s.refuse(line, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is over %d MiB", maxLineBytes>>20))
			continue
		} else if err != nil {
			return
		}
		if !jsontext.Value(line).IsValid(rawjson.Lenient) {
			s.refuse(line, jsonrpc.CodeParseError, "the line is not one JSON value")
			continue
		}
		message, err := jsonrpc.DecodeMessage(bytes.TrimSpace(line))
		if err != nil {
			s.refuse(line, jsonrpc.CodeInvalidRequest, "not a JSON-RPC 2.0 message: "+text.Clip(err.Error(), 200))
			continue
		}
		passed := func() {}
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
			s.pending.add(request.ID)
			if request.Method == "tools/call" {
				passed = s.gate.closeBehind(request.ID)
			}
		}
		select {
		case s.incoming <- message:
			passed()
		case <-s.closed:
			return
		}
	}
}

// refuse answers under the line's id if that much can be read, so that the client does not wait for ever.
func (s *stdio) refuse(line []byte, code int64, message string) {
	s.log.Warn("refused a line of input", "code", code) // The message may quote a prompt.
	var request struct {
		ID jsontext.Value `json:"id"`
	}
	_ = json.Unmarshal(line, &request, rawjson.Lenient)
	if kind := request.ID.Kind(); kind != '"' && kind != '0' {
		request.ID = jsontext.Value("null")
	}
	reply := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`,
		request.ID, code, rawjson.Quote(message))
	// The reading goes on while our output is full, since the next line may be a cancel.
	s.pending.beginRefusal()
	s.refusals <- struct{}{}
	go func() {
		defer s.pending.endWrite()
		_ = s.writeLine(reply) // A failure ends the session.
		<-s.refusals
	}()
}

// DropResponse is how the SDK tells us that the client cancelled a request, which must then get no reply.
func (s *stdio) DropResponse(id jsonrpc.ID) { s.pending.markCancelled(id) }

func (s *stdio) Write(_ context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		s.gate.openFor(response.ID)
		defer s.pending.endWrite()
		if !s.pending.beginReply(response.ID) {
			return nil
		}
	}
	encoded, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return s.writeLine(encoded)
}

func (s *stdio) writeLine(line []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, _ = s.out.Write(line) // Flush reports a failure.
	_ = s.out.WriteByte('\n')
	err := s.out.Flush()
	if err != nil {
		s.hangUp()
	}
	return err
}
