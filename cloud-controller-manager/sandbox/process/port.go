package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These ports lie below those that Linux and macOS choose by themselves, one of
// which any other listener could be given before a child has bound it.
const firstPort, portCount = 20_000, 10_000

var (
	// portOffset keeps processes that run side by side apart.
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreePort returns a TCP port on 127.0.0.1 for a child to listen on, another each time.
func FreePort() (_ int, err error) {
	const attempts = 100
	for range attempts {
		port := firstPort + int((portOffset+portsTried.Add(1))%portCount)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}
