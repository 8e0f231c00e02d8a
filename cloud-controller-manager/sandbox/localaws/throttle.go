package localaws

import (
	"net/url"
	"time"

	"golang.org/x/time/rate"
)

// Bucket is a token bucket that starts full. One without Burst never throttles.
type Bucket struct {
	Burst     int
	PerSecond float64
}

// Buckets are the account's rate limits. ELBv2's are shared by their actions, and
// the Classic API has a second set of them. Each EC2 and ACM action has one of its own.
type Buckets struct {
	ELBAll          Bucket // every ELBv2 call, besides its own bucket
	ELBReads        Bucket
	ELBProvisioning Bucket // CreateLoadBalancer, SetSubnets
	ELBTargets      Bucket // RegisterTargets, DeregisterTargets
	ELBWrites       Bucket // the other writes
	EC2Reads        Bucket
	EC2FullListings Bucket // reads with no filter, ID or page size
	EC2Tagging      Bucket
	EC2Writes       Bucket
	ACMImports      Bucket
	ACMListings     Bucket // ListCertificates, AddTagsToCertificate
	ACMOthers       Bucket
}

// RealBuckets returns the limits of a new AWS account.
func RealBuckets() Buckets {
	return Buckets{
		ELBAll:          Bucket{40, 10},
		ELBReads:        Bucket{40, 10}, // Unconfirmed [no check: it would throttle the whole account]: AWS also gives 200 and 50.
		ELBProvisioning: Bucket{10, 0.2},
		ELBTargets:      Bucket{20, 4},
		ELBWrites:       Bucket{20, 3},
		EC2Reads:        Bucket{100, 20},
		EC2FullListings: Bucket{50, 10},
		EC2Tagging:      Bucket{100, 10},
		EC2Writes:       Bucket{50, 5},
		ACMImports:      Bucket{1, 1},
		ACMListings:     Bucket{5, 5},
		ACMOthers:       Bucket{10, 10},
	}
}

// Throttled counts the calls that a bucket has refused.
func (c *Cloud) Throttled() int {
	a := c.account.lock()
	defer a.unlock()
	return a.refusals
}

// bucketName tells one running bucket from another.
type bucketName string

func (b Buckets) forELB(action string, _ url.Values) map[bucketName]Bucket {
	buckets := map[bucketName]Bucket{"all": b.ELBAll}
	switch {
	case !isWrite(action):
		buckets["reads"] = b.ELBReads
	case action == "CreateLoadBalancer" || action == "SetSubnets":
		buckets["provisioning"] = b.ELBProvisioning
	case action == "RegisterTargets" || action == "DeregisterTargets":
		buckets["targets"] = b.ELBTargets
	default:
		buckets["writes"] = b.ELBWrites
	}
	return buckets
}

func (b Buckets) forEC2(action string, form url.Values) map[bucketName]Bucket {
	name, bucket := bucketName(action), b.EC2Reads
	switch {
	case action == "CreateTags" || action == "DeleteTags":
		bucket = b.EC2Tagging
	case isWrite(action):
		bucket = b.EC2Writes
	case len(form) == 2: // Only Action and Version.
		name, bucket = "full "+name, b.EC2FullListings
	}
	return map[bucketName]Bucket{name: bucket}
}

// takeTokens takes one token from each bucket, or none if any is empty.
func (a *account) takeTokens(buckets map[bucketName]Bucket) bool {
	now := time.Now()
	var limiters []*rate.Limiter
	for name, bucket := range buckets {
		if bucket.Burst == 0 {
			continue
		}
		if a.limiters[name] == nil {
			a.limiters[name] = rate.NewLimiter(rate.Limit(bucket.PerSecond), bucket.Burst)
		}
		if a.limiters[name].TokensAt(now) < 1 {
			return false
		}
		limiters = append(limiters, a.limiters[name])
	}
	for _, limiter := range limiters {
		limiter.AllowN(now, 1)
	}
	return true
}
