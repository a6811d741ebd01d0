// Watches ConfigMaps with client-go, and prints a line for everything that it sees.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
)

func main() {
	namespace := flag.String("namespace", "default", "where to watch")
	protobuf := flag.Bool("protobuf", false, "ask for protobuf instead of JSON")
	http1 := flag.Bool("http1", false, "do not use HTTP/2")
	watchList := flag.Bool("watch-list", false, "ask for initial events and their bookmark")
	informer := flag.Bool("informer", false, "run an informer instead of bare watches")
	discover := flag.Bool("discover", false, "run full discovery instead")
	count := flag.Int("count", 1, "how many watches to open")
	flag.Parse()

	config := ctrl.GetConfigOrDie()
	config.ContentType = runtime.ContentTypeJSON
	if *protobuf {
		config.ContentType = runtime.ContentTypeProtobuf
	}
	if *http1 {
		config.NextProtos = []string{"http/1.1"}
	}
	clients := kubernetes.NewForConfigOrDie(config)
	if *discover {
		_, resources, err := clients.Discovery().ServerGroupsAndResources()
		fmt.Println(len(resources) > 0, err)
		return
	}
	client := clients.CoreV1()
	if *informer {
		runInformer(cache.NewListWatchFromClient(client.RESTClient(), "configmaps", *namespace, fields.Everything()))
		return
	}
	options := metav1.ListOptions{ResourceVersion: "0", AllowWatchBookmarks: true}
	if *watchList {
		options = metav1.ListOptions{SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: "NotOlderThan"}
	}
	var watches sync.WaitGroup
	for range *count {
		watches.Go(func() { follow(client.ConfigMaps(*namespace), options) })
	}
	watches.Wait()
}

func follow(client typed.ConfigMapInterface, options metav1.ListOptions) {
	stream, err := client.Watch(context.Background(), options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("open")
	for event := range stream.ResultChan() {
		show(event.Type, event.Object)
	}
	fmt.Println("closed")
}

func runInformer(source cache.ListerWatcher) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source,
		ObjectType:    &corev1.ConfigMap{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: func(object any) { show(watch.Added, object) }},
	})
	informer.RunWithContext(context.Background())
}

func show(kind watch.EventType, object any) {
	switch object := object.(type) {
	case *corev1.ConfigMap:
		fmt.Println(kind, object.Name, object.Data["value"])
	case *metav1.Status:
		fmt.Println(kind, object.Code, object.Reason, object.Message)
	}
}
