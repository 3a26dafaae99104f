// Package compat holds the tests that keep a release's API and stored data working.
package compat
