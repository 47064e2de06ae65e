package server

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// pending tracks the requests that have been read and not yet answered.
type pending struct {
	mu      sync.Mutex
	wanted  map[jsonrpc.ID]bool // An entry is false once the client has cancelled.
	writing int                 // This counts replies on their way out, whose ids the client may already reuse.
	changed chan struct{}
}

func newPending() pending {
	return pending{wanted: map[jsonrpc.ID]bool{}, changed: make(chan struct{}, 1)}
}

func (p *pending) add(id jsonrpc.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted[id] = true
}

func (p *pending) markCancelled(id jsonrpc.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wanted[id] {
		p.wanted[id] = false
	}
}

// beginReply begins a reply and reports whether it is still wanted. endWrite must follow.
func (p *pending) beginReply(id jsonrpc.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted, known := p.wanted[id]
	delete(p.wanted, id)
	p.writing++
	return wanted || !known
}

// beginRefusal is beginReply for a reply that answers no request. endWrite must follow.
func (p *pending) beginRefusal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writing++
}

func (p *pending) endWrite() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writing--
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// wait returns when every reply is out, limit has passed or ctx ends.
func (p *pending) wait(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	p.until(ctx, func() bool { return len(p.wanted) == 0 && p.writing == 0 })
}

// flush waits for the replies that have begun, however slow their reader, or until ctx ends.
func (p *pending) flush(ctx context.Context) {
	p.until(ctx, func() bool { return p.writing == 0 })
}

func (p *pending) until(ctx context.Context, holds func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil && !holds() {
		p.mu.Unlock()
		select {
		case <-p.changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}
