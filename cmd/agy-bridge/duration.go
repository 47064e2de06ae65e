package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"agy-bridge/internal/text"
)

// duration is a flag's time: "90s", "2m" or "7d", or plain seconds like the tool's argument.
type duration time.Duration

const day = 24 * time.Hour

// days matches the one unit that package time lacks.
var days = text.Pattern(`[\d.]+d`)

func (d *duration) Set(value string) error {
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		value += "s"
	}
	parsed, err := time.ParseDuration(days().ReplaceAllStringFunc(value, func(term string) string {
		count, err := strconv.ParseFloat(term[:len(term)-1], 64)
		if err != nil {
			return term
		}
		return strconv.FormatFloat(count*day.Hours(), 'f', -1, 64) + "h"
	}))
	if err != nil || parsed < 0 || parsed > math.MaxInt64/2 {
		return errors.New("want seconds, or a time such as 90s, 5m, 12h or 7d")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	switch length := time.Duration(*d); {
	case length == 0:
		return "0"
	case length%day == 0:
		return fmt.Sprintf("%dd", length/day)
	default:
		return strconv.FormatFloat(length.Seconds(), 'f', -1, 64) + "s"
	}
}

func (*duration) Type() string { return "time" }
