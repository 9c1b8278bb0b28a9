package props

import (
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"stackhand/internal/platform/lazy"
	"stackhand/internal/platform/text"
)

// Home is the account and region of a stack. A field that is empty is not known, and not checked.
type Home struct{ Account, Region string }

// partialFunctionARN is Lambda's short form, 123456789012:function:name.
var partialFunctionARN = lazy.Regexp(`^(\d{12}):function:`)

// HomeOf returns the account and region in an ARN. For a plain name, both are empty.
func HomeOf(nameOrARN string) Home {
	if match := partialFunctionARN().FindStringSubmatch(nameOrARN); match != nil {
		return Home{Account: match[1]}
	}
	parsed, _ := arn.Parse(nameOrARN)
	return Home{Account: parsed.AccountID, Region: parsed.Region}
}

// RequireLocal refuses an ARN that is in another account or region than the stack.
func (c Check) RequireLocal(nameOrARN string) {
	c.RequireOwnAccount(nameOrARN)
	c.requireSame("region", HomeOf(nameOrARN).Region, c.findings.home.Region, nameOrARN)
}

// RequireOwnAccount refuses an ARN that is in another account than the stack.
func (c Check) RequireOwnAccount(nameOrARN string) {
	c.requireSame("account", HomeOf(nameOrARN).Account, c.findings.home.Account, nameOrARN)
}

func (c Check) requireSame(part, theirs, ours, target string) {
	if theirs != "" && ours != "" && theirs != ours {
		c.reject("%s is not in this stack's account and region: it is in another %s, %s, and this stack is in %s. Use it from a stack there",
			text.Clip(text.Printable(target), 256), part, Quote(theirs), ours)
	}
}
