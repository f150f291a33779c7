package models

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/events"
)

// Prices are in US dollars for a million tokens.
type Prices struct {
	Input, Output, CacheRead, CacheWrite float64
	// Tiers, in rising order, replace these prices for a request with a longer input.
	Tiers []struct {
		InputTokensAbove int64
		Prices
	}
}

func pricesOf(given *v1alpha1.Prices) *Prices {
	return &Prices{
		Input:      Dollars(given.Input),
		Output:     Dollars(given.Output),
		CacheRead:  Dollars(cmp.Or(given.CacheRead, given.Input)),
		CacheWrite: Dollars(cmp.Or(given.CacheWrite, given.Input)),
	}
}

// Dollars reads an amount that admission has checked.
func Dollars(amount v1alpha1.USD) float64 {
	value, _ := strconv.ParseFloat(string(amount), 64)
	return value
}

// Of returns what one request costs.
func (p Prices) Of(usage events.Usage) float64 {
	rates := p
	for _, tier := range p.Tiers {
		if usage.TotalInput() > tier.InputTokensAbove {
			rates = tier.Prices
		}
	}
	return (float64(usage.InputTokens)*rates.Input + float64(usage.OutputTokens)*rates.Output +
		float64(usage.CacheReadTokens)*rates.CacheRead + float64(usage.CacheWriteTokens)*rates.CacheWrite) / 1e6
}

func (p *Prices) String() string {
	if p == nil {
		return "unknown"
	}
	text := fmt.Sprintf("input $%g, output $%g, cacheRead $%g, cacheWrite $%g", p.Input, p.Output, p.CacheRead, p.CacheWrite)
	if len(p.Tiers) > 0 {
		text += fmt.Sprintf("; more past %d tokens", p.Tiers[0].InputTokensAbove)
	}
	return text
}
