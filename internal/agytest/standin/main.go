// Command standin is the scripted stand-in for the Antigravity CLI.
package main

import "agy-bridge/internal/agytest"

func main() { agytest.Main() }
