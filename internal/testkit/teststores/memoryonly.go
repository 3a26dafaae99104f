//go:build memoryonly

package teststores

// All leaves out the databases, whose drivers take minutes to compile for the race detector.
var All = []Kind{Memory}
