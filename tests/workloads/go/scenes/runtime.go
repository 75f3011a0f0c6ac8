package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"sync"
	"syscall"
	"time"
)

type node struct{ left, right *node }

func tree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

func collector() {
	kept := tree(16)
	for i := 0; i < 20; i++ {
		runtime.KeepAlive(tree(14))
	}
	runtime.GC()
	runtime.KeepAlive(kept)
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
	fmt.Println("collections", statistics.NumGC)
}

func member(lock *sync.Mutex, turns <-chan int, members *sync.WaitGroup) {
	for range turns {
		lock.Lock()
		time.Sleep(ms)
		lock.Unlock()
	}
	members.Done()
}

// Writes Go's own execution trace to the file that is named.
func traced() {
	check(trace.Start(must(os.Create(os.Args[2]))))
	defer trace.Stop()
	var lock sync.Mutex
	var members sync.WaitGroup
	turns := make(chan int)
	members.Add(6)
	for i := 0; i < 6; i++ {
		go member(&lock, turns, &members)
	}
	for turn := 0; turn < 30; turn++ {
		turns <- turn
	}
	close(turns)
	members.Wait()
	pipeline()
	fanOut()
}

// Parks at every depth, so that stacks grow, move and shrink around the probed calls.
func descend(depth int, lock *sync.Mutex, relay chan int) int {
	var ballast [64]int
	ballast[depth%64] = depth
	var done sync.WaitGroup
	done.Add(1)
	go func() {
		lock.Lock()
		relay <- depth
		lock.Unlock()
		done.Done()
	}()
	sum := <-relay
	done.Wait()
	if depth > 0 {
		sum += descend(depth-1, lock, relay)
	}
	return sum + ballast[depth%64] + runtime.Callers(0, make([]uintptr, 4))
}

func pester() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	for {
		check(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
		check(syscall.Kill(os.Getpid(), syscall.SIGURG))
		runtime.GC()
		time.Sleep(ms)
	}
}

// Moves stacks under signals, profiling and collections. Prints a sum for each byte of its input.
func stress() {
	check(pprof.StartCPUProfile(must(os.OpenFile(os.DevNull, os.O_WRONLY, 0))))
	go pester()
	for round := make([]byte, 1); ; {
		if count, _ := os.Stdin.Read(round); count == 0 {
			os.Exit(7)
		}
		sums := make(chan int)
		for worker := 0; worker < 4; worker++ {
			go func() { sums <- descend(100, new(sync.Mutex), make(chan int)) }()
		}
		fmt.Println(string(round), <-sums+<-sums+<-sums+<-sums)
	}
}

func echo(in <-chan int, out chan<- int) {
	for item := range in {
		out <- item
	}
}

func pingPong() {
	runtime.GOMAXPROCS(1)
	there, back, rounds := make(chan int), make(chan int), number()
	go echo(there, back)
	start := time.Now()
	for round := 0; round < rounds; round++ {
		there <- round
		<-back
	}
	fmt.Println("hand_off_ns", time.Since(start).Nanoseconds()/int64(2*rounds))
}
