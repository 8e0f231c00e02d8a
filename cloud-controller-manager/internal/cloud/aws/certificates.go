package aws

import "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"

// Certificates ignores its argument, which is the ID that Profile gave.
func (a *account) Certificates(string) certificates.Cloud { return a.Imports }
