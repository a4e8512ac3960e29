package rules_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/rules"
	"aftershock.dev/aftershock/rules/ruletest"
)

func TestEveryBuiltInRuleFiresAndHasANearMiss(t *testing.T) {
	set, err := rules.Load()
	require.NoError(t, err)
	sources, err := rules.Read("pack/tests")
	require.NoError(t, err)
	results, err := ruletest.Run(set, sources...)
	require.NoError(t, err)

	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, result := range results {
		assert.NoError(t, result.Failure, "%s: %s", result.Rule, result.Case)
		fires[result.Rule], quiet[result.Rule] = fires[result.Rule] || result.Fires, quiet[result.Rule] || !result.Fires
	}
	for _, rule := range set.Rules() {
		assert.True(t, fires[rule.Name()], "%s has no case that fires", rule.Name())
		assert.True(t, quiet[rule.Name()], "%s has no near miss", rule.Name())
		assert.NotEmpty(t, rule.Spec.Description, rule.Name())
		assert.NotEmpty(t, rule.Spec.Advice, rule.Name())
	}
}
