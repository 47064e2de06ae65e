//go:build unix

package main

import "syscall"

const exe = ""

func isAlive(pid int) bool { return syscall.Kill(pid, 0) == nil }
