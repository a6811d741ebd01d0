package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type reconciler struct {
	client.Client
	flaw    flaws
	scratch bool
	// The cache can lag behind its own writes, and tests count on the same calls in every run.
	finished map[types.UID]bool
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if workerIsDead.Load() {
		return ctrl.Result{}, nil
	}
	widget := &Widget{}
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil || widget.Status.Ready || r.finished[widget.UID] {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	steps := []func(context.Context, *Widget) error{r.createConfigMap, r.markReady}
	if r.flaw.has(readyTooSoon) {
		steps[0], steps[1] = steps[1], steps[0]
	}
	if r.scratch && r.flaw.has(leak) {
		steps = append(steps[:0:0], r.createScratch, steps[0], steps[1], r.deleteScratch)
	} else if r.scratch {
		steps = append(steps[:0:0], r.createScratch, steps[0], r.deleteScratch, steps[1])
	}
	for _, step := range steps {
		if err := step(ctx, widget); err != nil && r.flaw.has(swallowError) {
			ctrl.LoggerFrom(ctx).Error(err, "giving up")
			return ctrl.Result{}, nil
		} else if err != nil {
			return ctrl.Result{}, err
		}
	}
	r.finished[widget.UID] = true
	return ctrl.Result{}, nil
}

func (r *reconciler) createConfigMap(ctx context.Context, widget *Widget) error {
	color := "grey"
	if widget.Spec.Style == nil && r.flaw.has(endlessError) {
		return errors.New("spec.style is not set")
	}
	if widget.Spec.Style != nil || r.flaw.has(nilPointer) {
		color = widget.Spec.Style.Color
	}
	owned := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name, Labels: map[string]string{"widget": widget.Name}},
		Data:       map[string]string{"color": color},
	}
	if r.flaw.has(duplicate) {
		owned.Name, owned.GenerateName = "", widget.Name+"-"
	}
	if err := ctrl.SetControllerReference(widget, owned, r.Scheme()); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.Create(ctx, owned))
}

func (r *reconciler) markReady(ctx context.Context, widget *Widget) error {
	if *optimistic {
		widget.Status.Ready = true
		return r.Status().Update(ctx, widget)
	}
	return r.Status().Patch(ctx, widget, client.RawPatch(types.MergePatchType, []byte(`{"status":{"ready":true}}`)))
}

func scratchOf(widget *Widget) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name + "-scratch"}}
}

func (r *reconciler) createScratch(ctx context.Context, widget *Widget) error {
	return client.IgnoreAlreadyExists(r.Create(ctx, scratchOf(widget)))
}

func (r *reconciler) deleteScratch(ctx context.Context, widget *Widget) error {
	return client.IgnoreNotFound(r.Delete(ctx, scratchOf(widget)))
}
