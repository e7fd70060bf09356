// Package version tells which release a program is from.
package version

import "runtime/debug"

// release is set by the linker.
var release string

// String is the release's version, or else what the go command knows of the checkout.
func String() string {
	if build, found := debug.ReadBuildInfo(); found && release == "" {
		return build.Main.Version
	}
	return release
}
