// A recursive method for --span, on goroutines whose stacks grow and move while it runs.
package main

import (
	"os"
	"sync"
	"time"
)

// Cart is only there to have a method.
type Cart struct{ tick time.Duration }

// Total sleeps a tick at the bottom of its recursion.
//
//go:noinline
func (cart *Cart) Total(depth int) int {
	var room [1024]int
	if depth == 0 {
		time.Sleep(cart.tick)
		return 0
	}
	room[depth] = cart.Total(depth - 1)
	return room[depth/2] + 1
}

func main() {
	cart := &Cart{10 * time.Millisecond}
	if os.Getenv("WHYWAIT_IN_GUEST") != "" {
		cart.tick *= 4
	}
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			cart.Total(50)
		}()
	}
	group.Wait()
}
