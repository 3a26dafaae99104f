package main

// This file prints the figures.

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
)

// A result has the figures of one measure, for each program that it was taken of.
type result struct {
	measure
	figures map[program][]figure
}

func printTable(to io.Writer, results []result) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Measure\tHearth\tReleased\tADK\tRatio\tTarget\t")
	for _, r := range results {
		for _, cells := range r.rows() {
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
	}
	return table.Flush()
}

// rows returns a row for each figure. The first has the measure's name and its target.
func (r result) rows() [][]string {
	var names []string
	values := map[string]map[program]float64{}
	for _, p := range r.of {
		for _, f := range r.figures[p] {
			if values[f.name] == nil {
				names = append(names, f.name)
				values[f.name] = map[program]float64{}
			}
			values[f.name][p] = f.value
		}
	}
	var rows [][]string
	for i, name := range names {
		if i == 0 {
			rows = append(rows, row(r.name+", "+name, values[name], r.target))
		} else {
			rows = append(rows, row("    "+name, values[name], target{}))
		}
	}
	return rows
}

func row(name string, values map[program]float64, goal target) []string {
	cells := []string{name}
	for _, p := range allThree {
		cell := "-"
		if value, taken := values[p]; taken {
			cell = format(value)
		}
		cells = append(cells, cell)
	}
	ratio := ""
	if times, known := timesLess(values, goal.rival); known {
		ratio = format(times)
	}
	return append(cells, ratio, goal.String(), goal.verdict(values))
}

// format writes a whole number as it is, and any other with at least three digits.
func format(value float64) string {
	switch {
	case value == math.Trunc(value) || value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	default:
		return fmt.Sprintf("%.2f", value)
	}
}
