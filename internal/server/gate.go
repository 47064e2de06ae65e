package server

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// gateTimeout covers a call that the SDK drops without a reply, as it does a repeated id.
const gateTimeout = time.Second

// gate keeps tool calls in order of arrival. The SDK runs each on its own goroutine, where
// a later one can overtake, so the next line is read only when the last call has its place.
type gate struct {
	mu      sync.Mutex
	id      jsonrpc.ID
	release func()
}

// closeBehind returns a function that waits until the gate opens for this call.
func (g *gate) closeBehind(id jsonrpc.ID) (wait func()) {
	ctx, cancel := context.WithTimeout(context.Background(), gateTimeout)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.id, g.release = id, cancel
	return func() { <-ctx.Done() }
}

// open says that the call has its place. One that took longer than gateTimeout opens the
// gate for the next call early, and then those two may run in either order.
func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release()
}

// openFor says that a request has been answered, perhaps without ever needing a place.
func (g *gate) openFor(id jsonrpc.ID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.release != nil && g.id == id {
		g.release()
	}
}
