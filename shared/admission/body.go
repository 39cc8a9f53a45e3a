package admission

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// maxBody fits an UPDATE review: two objects of the API server's own 3 MiB limit.
	maxBody = 7 << 20
	// smallBody covers nearly every review. Larger ones take turns, so that a burst of
	// them cannot exhaust memory and a stalled one cannot hold up ordinary requests.
	smallBody   = 128 << 10
	largeAtOnce = 2
)

// bodyReader reads request bodies within a limit on size, time and total memory.
type bodyReader struct {
	buffers sync.Pool
	large   chan struct{}
}

func newBodyReader() *bodyReader {
	return &bodyReader{
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
		large:   make(chan struct{}, largeAtOnce),
	}
}

// read returns the body, which is valid until release is called.
func (b *bodyReader) read(ctx context.Context, w http.ResponseWriter, r *http.Request) (body []byte, release func(), err error) {
	if r.ContentLength > maxBody {
		return nil, nil, errTooLarge()
	}
	// Lambda has no connection to set a deadline on, and its body is already in memory.
	connection := http.NewResponseController(w)
	deadline, _ := ctx.Deadline()
	_ = connection.SetReadDeadline(deadline)

	buffer := b.buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	release = func() { b.buffers.Put(buffer) }
	if _, err = buffer.ReadFrom(io.LimitReader(r.Body, smallBody+1)); err == nil && buffer.Len() > smallBody {
		head := buffer
		defer b.buffers.Put(head)
		body, release, err = b.readLarge(ctx, r, head.Bytes())
	} else {
		body = buffer.Bytes()
	}
	if err != nil {
		return nil, nil, readFailure(err)
	}
	// Left in place, the deadline would cancel the request's context with the wrong cause.
	_ = connection.SetReadDeadline(time.Time{})
	return body, release, nil
}

func (b *bodyReader) readLarge(ctx context.Context, r *http.Request, head []byte) ([]byte, func(), error) {
	select {
	case b.large <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, reject(http.StatusServiceUnavailable, "too many large requests at once")
	}
	release := func() { <-b.large }
	buffer := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 2*smallBody)+bytes.MinRead))
	buffer.Write(head)
	_, err := buffer.ReadFrom(io.LimitReader(r.Body, int64(maxBody+1-len(head))))
	if err == nil && buffer.Len() > maxBody {
		err = errTooLarge()
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return buffer.Bytes(), release, nil
}

func errTooLarge() error { return reject(http.StatusRequestEntityTooLarge, "the body is over 7 MiB") }

func readFailure(err error) error {
	if _, ok := errors.AsType[*rejection](err); ok {
		return err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return reject(http.StatusRequestTimeout, "the body did not arrive before the deadline")
	}
	return reject(http.StatusBadRequest, "read the body: "+err.Error())
}
