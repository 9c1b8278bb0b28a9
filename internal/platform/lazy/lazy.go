// Package lazy puts off work that every cold start would otherwise do before main, whether or not it is needed.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp returns a function that compiles the pattern on its first call. A bad pattern panics only then, so each
// pattern needs a test that uses it.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
