package main

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestREADMEShowsThisCode(t *testing.T) {
	readme, readmeErr := os.ReadFile("../../README.md")
	source, sourceErr := os.ReadFile("gang.go")
	if err := errors.Join(readmeErr, sourceErr); err != nil {
		t.Fatal(err)
	}
	_, afterImports, _ := strings.Cut(string(source), "\n)\n\n")
	if lines := strings.Count(afterImports, "\n"); lines > 25 {
		t.Errorf("gang.go has %d lines of code, too many for the README's first screen", lines)
	}
	if !strings.Contains(string(readme), "```go\n"+afterImports+"```") {
		t.Errorf("the README's code block is not gang.go; it should be:\n%s", afterImports)
	}
}
