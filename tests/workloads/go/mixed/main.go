// Command mixed waits for a goroutine that sleeps in C, and then for one that sleeps in Go.
package main

// #include <unistd.h>
import "C"

import "time"

func sleepInC(done chan<- bool) {
	C.usleep(30000)
	done <- true
}

func sleepInGo(done chan<- bool) {
	time.Sleep(30 * time.Millisecond) // sleeps in Go
	done <- true
}

func main() {
	done := make(chan bool)
	go sleepInC(done)
	<-done
	go sleepInGo(done)
	<-done
}
