package eval

import (
	"encoding/xml"
	"fmt"
	"time"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/terminal"
)

// This file writes JUnit's XML, with a suite for each file. The encoder escapes all text, and replaces what XML cannot hold.

type junitCounts struct {
	Tests    int     `xml:"tests,attr"`
	Failures int     `xml:"failures,attr"`
	Errors   int     `xml:"errors,attr"`
	Time     seconds `xml:"time,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	File string `xml:"file,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    seconds       `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

type seconds time.Duration

func (s seconds) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%.3f", time.Duration(s).Seconds()), nil
}

// JUnit returns the results as JUnit's XML.
func JUnit(app string, results []*Result) ([]byte, error) {
	all := junitSuites{Name: app}
	suites := map[string]*junitSuite{}
	for _, r := range results {
		suite := suites[r.Case.File]
		if suite == nil {
			suite = &junitSuite{Name: r.Case.SetID, File: r.Case.File}
			suites[r.Case.File] = suite
			all.Suites = append(all.Suites, suite)
		}
		c := junitCaseOf(app, r)
		suite.Cases = append(suite.Cases, c)
		suite.add(c)
		all.add(c)
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), err
}

func junitCaseOf(app string, r *Result) junitCase {
	c := junitCase{Name: r.Case.ID, Class: app + "." + evalset.Stem(r.Case.File), Time: seconds(r.Duration)}
	if r.Passed() {
		return c
	}
	problem := &junitProblem{Message: terminal.OneLine(r.Summary()), Text: r.Explain()}
	if r.Err != nil {
		c.Error = problem
	} else {
		c.Failure = problem
	}
	return c
}

func (n *junitCounts) add(c junitCase) {
	n.Tests++
	n.Time += c.Time
	if c.Failure != nil {
		n.Failures++
	}
	if c.Error != nil {
		n.Errors++
	}
}
