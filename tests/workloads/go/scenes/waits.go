package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

func produce(out chan<- int) {
	for item := 0; item < 12; item++ {
		out <- item
	}
	close(out)
}

func forward(in <-chan int, out chan<- int, delay time.Duration) {
	for item := range in {
		time.Sleep(delay)
		out <- item
	}
	close(out)
}

func parse(in <-chan int, out chan<- int)  { forward(in, out, 0) }
func resize(in <-chan int, out chan<- int) { forward(in, out, 5*ms) }
func store(in <-chan int, out chan<- int)  { forward(in, out, 0) }

func pipeline() {
	raw, parsed, resized, stored := make(chan int, 2), make(chan int, 2), make(chan int), make(chan int)
	go produce(raw)
	go parse(raw, parsed)
	go resize(parsed, resized)
	go store(resized, stored)
	for range stored {
	}
}

// It outlives its part in the group, as a pool's workers do.
func early(jobs *sync.WaitGroup, finished chan<- bool) {
	time.Sleep(10 * ms)
	jobs.Done()
	finished <- true
	for {
		time.Sleep(ms)
	}
}

func late(jobs *sync.WaitGroup, finished <-chan bool) {
	for len(finished) == 0 {
		time.Sleep(5 * ms)
	}
	time.Sleep(40 * ms)
	jobs.Done()
}

func group() {
	var jobs sync.WaitGroup
	finished := make(chan bool, 1)
	jobs.Add(2)
	go early(&jobs, finished)
	go late(&jobs, finished)
	jobs.Wait()
}

func sender(out chan<- int) {
	time.Sleep(30 * ms)
	out <- 1
}

func receiver(in <-chan int) {
	time.Sleep(30 * ms)
	<-in
}

// With one processor, neither helper can start before the select that waits for it.
func selecting() {
	runtime.GOMAXPROCS(1)
	never, in, out := make(chan int), make(chan int), make(chan int)
	go sender(in)
	select {
	case <-never:
	case <-in:
	}
	go receiver(out)
	select {
	case <-never:
	case out <- 1:
	}
	select {
	case <-never:
	case <-time.After(30 * ms):
	}
}

var registry sync.Mutex

func hold(lock sync.Locker, held chan<- bool) {
	lock.Lock()
	held <- true
	time.Sleep(40 * ms)
	lock.Unlock()
}

func contend(holders, waiters sync.Locker) {
	runtime.GOMAXPROCS(1)
	held := make(chan bool)
	go hold(holders, held)
	<-held
	waiters.Lock() // waits for the lock
	defer waiters.Unlock()
}

func mutex() {
	contend(&registry, &registry)
}

func readWriteMutex() {
	lock := new(sync.RWMutex)
	contend(lock.RLocker(), lock)
	contend(lock, lock.RLocker())
}

type permits chan struct{}

func (p permits) Lock()   { p <- struct{}{} }
func (p permits) Unlock() { <-p }

func semaphore() {
	lock := make(permits, 1)
	contend(lock, lock)
}

// It keeps the only processor until the runtime preempts it.
func hog() {
	for {
		runtime.KeepAlive(time.Now())
	}
}

func overdue() {
	runtime.GOMAXPROCS(1)
	go hog()
	for i := 0; i < 3; i++ {
		time.Sleep(2 * ms)
	}
}

func deadline() {
	limited, cancel := context.WithTimeout(context.Background(), 60*ms)
	defer cancel()
	<-limited.Done()
}

func lockBoth(first, second *sync.Mutex, holding *sync.WaitGroup) {
	first.Lock()
	holding.Done()
	holding.Wait()
	second.Lock() // never gets it
}

func tick(done chan<- bool) {
	done <- true
}

func keepTicking() {
	done := make(chan bool)
	for {
		time.Sleep(5 * ms)
		go tick(done)
		<-done
	}
}

// Two goroutines deadlock, and a third carries on.
func stuck() {
	var other sync.Mutex
	var holding sync.WaitGroup
	holding.Add(2)
	go lockBoth(&registry, &other, &holding)
	go lockBoth(&other, &registry, &holding)
	go keepTicking()
	holding.Wait()
	fmt.Println("ready")
	select {}
}
