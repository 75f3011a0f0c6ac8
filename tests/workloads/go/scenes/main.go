// Command scenes plays the scene that its first argument names.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

const ms = time.Millisecond

var scenes = map[string]func(){
	"fan-out":   fanOut,
	"pipeline":  pipeline,
	"group":     group,
	"select":    selecting,
	"mutex":     mutex,
	"rwmutex":   readWriteMutex,
	"semaphore": semaphore,
	"overdue":   overdue,
	"deadline":  deadline,
	"syscall":   systemCall,
	"full":      fullSocket,
	"collector": collector,
	"traced":    traced,
	"stress":    stress,
	"stuck":     stuck,
	"ping-pong": pingPong,
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func number() int {
	return must(strconv.Atoi(os.Args[2]))
}

func main() {
	scene, known := scenes[os.Args[1]]
	if !known {
		fmt.Fprintln(os.Stderr, "no such scene")
		os.Exit(2)
	}
	scene()
}
