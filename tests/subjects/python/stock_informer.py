"""Watches ConfigMaps with the official client's informer, as it comes. Its argument is a namespace."""

import sys
import threading

from kubernetes import client, config, informer

config.load_kube_config()
shared = informer.SharedInformer(client.CoreV1Api().list_namespaced_config_map, namespace=sys.argv[1])
shared.add_event_handler(informer.ADDED, lambda added: print("saw", added.metadata.name))
print("starting")
shared.start()
threading.Event().wait()
