// Package webhook defaults and validates a Cache.
package webhook

import (
	"context"
	"errors"

	v1 "brownout.example/subjects/kubebuilder/api/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const mostReplicas = 5

type admitter struct{}

func Setup(manager ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(manager, &v1.Cache{}).WithDefaulter(admitter{}).WithValidator(admitter{}).Complete()
}

func (admitter) Default(_ context.Context, cache *v1.Cache) error {
	if cache.Spec.Image == "" {
		cache.Spec.Image = "cache.invalid/server:1"
	}
	return nil
}

func (admitter) ValidateCreate(_ context.Context, cache *v1.Cache) (admission.Warnings, error) {
	if cache.Spec.Replicas > mostReplicas {
		return nil, errors.New("a cache has at most 5 members")
	}
	return nil, nil
}

func (a admitter) ValidateUpdate(ctx context.Context, _, cache *v1.Cache) (admission.Warnings, error) {
	return a.ValidateCreate(ctx, cache)
}

func (admitter) ValidateDelete(context.Context, *v1.Cache) (admission.Warnings, error) {
	return nil, nil
}
