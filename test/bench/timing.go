package main

import (
	"slices"
	"time"
)

const (
	// shortPause lets whatever ran before a measurement come to rest.
	shortPause = 50 * time.Millisecond
	// standbyPause lets a standby finish its start, which would slow whatever is measured next.
	standbyPause = 700 * time.Millisecond
)

// measure does some work, and returns how long the part of interest took.
type measure func() time.Duration

// medians takes the measures in turn, so that all meet the same noise. An extra first round warms up.
func medians(rounds int, measures ...measure) []time.Duration {
	samples := make([][]time.Duration, len(measures))
	for round := range rounds + 1 {
		for i, take := range measures {
			took := take()
			if round > 0 {
				samples[i] = append(samples[i], took)
			}
		}
	}
	result := make([]time.Duration, len(measures))
	for i := range samples {
		slices.Sort(samples[i])
		result[i] = samples[i][rounds/2]
	}
	return result
}

func p99(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[(len(samples)-1)*99/100]
}

// timeAfter pauses, and then times the work.
func timeAfter(pause time.Duration, work func()) time.Duration {
	time.Sleep(pause)
	start := time.Now()
	work()
	return time.Since(start)
}

// timedAfter is timeAfter as a measure.
func timedAfter(pause time.Duration, work func()) measure {
	return func() time.Duration { return timeAfter(pause, work) }
}

func timed(work func()) measure { return timedAfter(shortPause, work) }
