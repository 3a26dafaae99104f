package calc

import (
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
)

const unlimited = math.MaxInt

type function struct {
	// least and most bound the number of arguments.
	least, most int
	apply       func(args []number) (number, error)
}

var functions = map[string]function{
	"abs":   exactly(func(r *big.Rat) *big.Rat { return new(big.Rat).Abs(r) }),
	"floor": exactly(floor),
	"ceil":  exactly(func(r *big.Rat) *big.Rat { return new(big.Rat).Neg(floor(new(big.Rat).Neg(r))) }),
	"round": {least: 1, most: 2, apply: round},

	"min": {least: 1, most: unlimited, apply: func(args []number) (number, error) {
		return slices.MinFunc(args, compare), nil
	}},
	"max": {least: 1, most: unlimited, apply: func(args []number) (number, error) {
		return slices.MaxFunc(args, compare), nil
	}},
	"sum":    {least: 1, most: unlimited, apply: sum},
	"mean":   {least: 1, most: unlimited, apply: mean},
	"median": {least: 1, most: unlimited, apply: median},

	"factorial": {least: 1, most: 1, apply: factorial},
	"pow": {least: 2, most: 2, apply: func(args []number) (number, error) {
		return power(args[0], args[1])
	}},
	"log": {least: 1, most: 2, apply: logarithm},

	"sqrt":  roughly(math.Sqrt),
	"cbrt":  roughly(math.Cbrt),
	"exp":   roughly(math.Exp),
	"ln":    roughly(math.Log),
	"log2":  roughly(math.Log2),
	"log10": roughly(math.Log10),
	"sin":   roughly(math.Sin),
	"cos":   roughly(math.Cos),
	"tan":   roughly(math.Tan),
	"asin":  roughly(math.Asin),
	"acos":  roughly(math.Acos),
	"atan":  roughly(math.Atan),
}

// Functions lists the names of the functions, with commas between.
func Functions() string {
	names := slices.Sorted(maps.Keys(functions))
	return strings.Join(names, ", ")
}

// exactly wraps a function of one argument whose result is exact.
func exactly(f func(*big.Rat) *big.Rat) function {
	return function{least: 1, most: 1, apply: func(args []number) (number, error) {
		return derive(f(args[0].Rat), args...)
	}}
}

// roughly wraps a function of one argument whose result is rounded to a float64.
func roughly(f func(float64) float64) function {
	return function{least: 1, most: 1, apply: func(args []number) (number, error) {
		return approximate(f(args[0].float()))
	}}
}

func compare(a, b number) int { return a.Cmp(b.Rat) }

// round rounds halves away from zero.
func round(args []number) (number, error) {
	scale := whole(1)
	if len(args) == 2 {
		if _, ok := args[1].within(-100, 100); !ok {
			return number{}, errors.New("the number of places must be a whole number from -100 to 100")
		}
		scale, _ = power(whole(10), args[1])
	}
	r, _ := new(big.Rat).SetString(new(big.Rat).Mul(args[0].Rat, scale.Rat).FloatString(0))
	return derive(r.Quo(r, scale.Rat), args...)
}

func sum(args []number) (number, error) {
	total := whole(0)
	for _, arg := range args {
		next, err := operators["+"](total, arg)
		if err != nil {
			return number{}, err
		}
		total = next
	}
	return total, nil
}

func mean(args []number) (number, error) {
	total, err := sum(args)
	if err != nil {
		return number{}, err
	}
	return divide(total, whole(len(args)))
}

func median(args []number) (number, error) {
	slices.SortFunc(args, compare)
	return mean(args[(len(args)-1)/2 : len(args)/2+1])
}

func factorial(args []number) (number, error) {
	n, ok := args[0].within(0, 170)
	if !ok {
		return number{}, errors.New("it takes a whole number from 0 to 170")
	}
	return derive(new(big.Rat).SetInt(new(big.Int).MulRange(1, int64(n))), args...)
}

func logarithm(args []number) (number, error) {
	result := math.Log(args[0].float())
	if len(args) == 2 {
		if args[1].Sign() <= 0 || args[1].float() == 1 {
			return number{}, errors.New("the base must be positive and not 1")
		}
		result /= math.Log(args[1].float())
		// The quotient for log(1000, 10) falls just short of 3.
		if nearest := math.Round(result); math.Pow(args[1].float(), nearest) == args[0].float() {
			result = nearest
		}
	}
	return approximate(result)
}
