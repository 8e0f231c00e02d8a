package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

// story is the demo. Each step checks what it says.
type story struct {
	*world
	cloud        sandbox.Cloud
	web, adopted sandbox.LoadBalancer
}

func demo(ctx context.Context, w *world) error {
	s := &story{world: w, cloud: w.cluster.Cloud}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"A Service gets a load balancer", s.create},
		{"Traffic reaches every node", func(ctx context.Context) error { return s.reach(ctx, s.web.Address, initialNodes) }},
		{"A typo stops the traffic, and `fairlead trace` finds it", s.trace},
		{"A node joins", s.join},
		{"Someone edits the load balancer in the console", s.disguise},
		{"A Service adopts a load balancer that was made elsewhere", s.adopt},
		{"Two Services share one load balancer", s.share},
		{"The Services are deleted", s.remove},
	} {
		fmt.Printf("\n%d. %s\n", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("step %d failed: %w", i+1, err)
		}
	}
	fmt.Println("\nEvery step held. Run `make sandbox` to try it yourself.")
	return nil
}

func say(format string, args ...any) {
	fmt.Println("   " + strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n   "))
}

// show runs kubectl in view of the reader.
func (s *story) show(ctx context.Context, stdin string, args ...string) error {
	say("$ kubectl %s", strings.Join(args, " "))
	out, err := s.kubectl(ctx, stdin, args...)
	say("%s", out)
	return err
}

// bound waits for a Service to be served on the given ports, and returns its load balancer.
func (s *story) bound(ctx context.Context, name string, ports ...int) (lb sandbox.LoadBalancer, _ error) {
	err := s.await(ctx, func(ctx context.Context) error {
		service, err := s.cluster.Plane.Client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		all, err := s.cloud.LoadBalancers(ctx)
		if err != nil {
			return err
		}
		id, ingress := service.Annotations[s.cloud.Vocabulary().IDAnnotation], service.Status.LoadBalancer.Ingress
		i := slices.IndexFunc(all, func(lb sandbox.LoadBalancer) bool { return lb.ID == id })
		if i < 0 || len(ingress) == 0 || ingress[0].IP+ingress[0].Hostname != all[i].Address {
			return fmt.Errorf("%s does not have its load balancer's address", name)
		}
		if lb = all[i]; slices.ContainsFunc(ports, func(port int) bool { return !slices.Contains(lb.Ports, port) }) {
			return fmt.Errorf("the load balancer listens on %v, not on %v", lb.Ports, ports)
		}
		return nil
	})
	return lb, err
}

func (s *story) create(ctx context.Context) (err error) {
	if err := s.show(ctx, "", "apply", "-f", s.example()); err != nil {
		return err
	}
	if s.web, err = s.bound(ctx, "web", 80); err != nil {
		return err
	}
	return s.show(ctx, "", "get", "service", "web")
}

func (s *story) reach(ctx context.Context, address string, nodes int) error {
	answers := map[string]bool{}
	err := s.await(ctx, func(ctx context.Context) error {
		answer, err := s.curl(ctx, address)
		if err != nil {
			return err
		}
		if answers[answer] = true; len(answers) < nodes {
			return fmt.Errorf("%d of %d nodes have answered", len(answers), nodes)
		}
		return nil
	})
	say("$ curl http://%s/   (repeated)\n%s", address, strings.Join(slices.Sorted(maps.Keys(answers)), "\n"))
	return err
}

func (s *story) trace(ctx context.Context) error {
	if err := s.show(ctx, "", "set", "selector", "service", "web", "app=wbe"); err != nil {
		return err
	}
	err := s.await(ctx, func(ctx context.Context) error {
		if _, err := s.curl(ctx, s.web.Address); err == nil {
			return errors.New("the Service still answers")
		}
		return nil
	})
	if err != nil {
		return err
	}
	out, status, err := s.fairlead(ctx, "trace", "web")
	if say("$ fairlead trace web\n%s", out); err != nil {
		return err
	}
	if status != 1 || !strings.Contains(out, "stops at the endpoints") {
		return fmt.Errorf("trace exited with %d, and was to blame the endpoints", status)
	}
	if err := s.show(ctx, "", "set", "selector", "service", "web", "app=web"); err != nil {
		return err
	}
	return s.hear(ctx, s.web.Address, "web")
}

func (s *story) join(ctx context.Context) error {
	if _, err := s.cluster.AddNode(ctx, fmt.Sprint("node-", initialNodes+1)); err != nil {
		return err
	}
	return s.reach(ctx, s.web.Address, initialNodes+1)
}

func (s *story) disguise(ctx context.Context) error {
	what, err := s.cloud.Disguise(ctx, s.web.ID)
	if err != nil {
		return err
	}
	say("It is %s. Then the Service gets a second port:", what)
	addPort := `[{"op":"add","path":"/spec/ports/-","value":{"name":"alt","port":8080}}]`
	if err := s.show(ctx, "", "patch", "service", "web", "--type=json", "-p", addPort); err != nil {
		return err
	}
	lb, err := s.bound(ctx, "web", 80, 8080)
	if err != nil {
		return err
	}
	if lb.ID != s.web.ID || lb.Address != s.web.Address {
		return fmt.Errorf("the Service moved from %s to %s", s.web.ID, lb.ID)
	}
	say("The same load balancer, still at %s, now listens on %v.", lb.Address, lb.Ports)
	return nil
}

func (s *story) adopt(ctx context.Context) (err error) {
	if s.adopted, err = s.cloud.AddLoadBalancer(ctx, "made-elsewhere"); err != nil {
		return err
	}
	key := s.cloud.Vocabulary().IDAnnotation
	say("It is at %s. The new Service has the annotation\n%s: %s", s.adopted.Address, key, s.adopted.ID)
	manifest := fmt.Sprintf(`{"apiVersion":"v1","kind":"Service","metadata":{"name":"shop","annotations":{%q:%q}},
		"spec":{"type":"LoadBalancer","selector":{"app":"shop"},"ports":[{"port":80}]}}`, key, s.adopted.ID)
	if err := s.show(ctx, manifest, "apply", "-f", "-"); err != nil {
		return err
	}
	lb, err := s.bound(ctx, "shop", 80)
	if err != nil {
		return err
	}
	if lb.Address != s.adopted.Address {
		return fmt.Errorf("the address changed to %s", lb.Address)
	}
	return s.reach(ctx, lb.Address, initialNodes+1)
}

func (s *story) share(ctx context.Context) error {
	say("Both have the annotation fairlead.dev/shared-load-balancer: edge")
	if err := s.show(ctx, "", "apply", "-f", s.groupExample()); err != nil {
		return err
	}
	site, err := s.bound(ctx, "site", 80, 8080)
	if err != nil {
		return err
	}
	api, err := s.bound(ctx, "api", 80, 8080)
	if err != nil {
		return err
	}
	if site.ID != api.ID {
		return fmt.Errorf("they have two load balancers, %s and %s", site.ID, api.ID)
	}
	if err := s.show(ctx, "", "get", "service", "site", "api"); err != nil {
		return err
	}
	if err := s.hear(ctx, site.Address, "site"); err != nil {
		return err
	}
	return s.hear(ctx, site.Address+":8080", "api")
}

// hear waits for the named Service to answer at the address.
func (s *story) hear(ctx context.Context, address, name string) error {
	var answer string
	err := s.await(ctx, func(ctx context.Context) (err error) {
		if answer, err = s.curl(ctx, address); err == nil && !strings.HasPrefix(answer, metav1.NamespaceDefault+"/"+name+" ") {
			err = fmt.Errorf("the answer %q is not from %s", answer, name)
		}
		return err
	})
	say("$ curl http://%s/\n%s", address, answer)
	return err
}

func (s *story) remove(ctx context.Context) error {
	say("An adopted load balancer outlives its Service, unless the Service says otherwise:")
	if err := s.show(ctx, "", "annotate", "service", "shop", "fairlead.dev/deletion-policy=Delete"); err != nil {
		return err
	}
	if err := s.show(ctx, "", "delete", "service", "web", "shop", "site", "api"); err != nil {
		return err
	}
	left, err := s.cloud.Leftovers(ctx)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return fmt.Errorf("left in the cloud: %s", strings.Join(left, ", "))
	}
	say("No load balancer and no rule for one is left in the cloud.")
	return nil
}
