package plan

import (
	"cmp"
	"math"
	"strconv"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

// Budget is a Session's own, with the default of Settings for each cap that it leaves out.
type Budget v1alpha1.Budget

func budgetOf(session *v1alpha1.Session, settings *v1alpha1.Settings) Budget {
	own, defaults := session.Spec.Budget, settings.Spec.DefaultBudget
	return Budget{
		MaxTotalTokens: cmp.Or(own.MaxTotalTokens, defaults.MaxTotalTokens),
		MaxCostUSD:     cmp.Or(own.MaxCostUSD, defaults.MaxCostUSD),
	}
}

// Check returns a problem if a Session that has spent so much may send no further request.
func (b Budget) Check(spent events.Totals) error {
	tokens := spent.TotalInput() + spent.OutputTokens
	switch {
	case b.MaxTotalTokens != 0 && tokens >= b.MaxTotalTokens:
		return problem.New(reason.BudgetReached,
			"The Session has used %d tokens, and its budget is %d. Raise its spec.budget.maxTotalTokens, and send another Turn to go on.",
			tokens, b.MaxTotalTokens)
	case b.MaxCostUSD != "" && rounded(spent.CostUSD) >= models.Dollars(b.MaxCostUSD):
		return problem.New(reason.BudgetReached,
			"The Session has cost $%s, and its budget is $%s. Raise its spec.budget.maxCostUSD, and send another Turn to go on.",
			USD(spent.CostUSD), b.MaxCostUSD)
	}
	return nil
}

// Cost returns what a request costs, or nil for a model without prices.
func Cost(prices *models.Prices, usage events.Usage) *float64 {
	if prices == nil {
		return nil
	}
	return new(rounded(prices.Of(usage)))
}

// USD writes an amount as a status shows it.
func USD(amount float64) v1alpha1.USD {
	return v1alpha1.USD(strconv.FormatFloat(rounded(amount), 'f', -1, 64))
}

// rounded drops the noise of binary fractions, at a billionth of a dollar.
func rounded(amount float64) float64 { return math.Round(amount*1e9) / 1e9 }
