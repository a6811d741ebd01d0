//! What a chart may ask of the cluster. `helm template` has no cluster, and by itself knows no kinds.

use serde_json::Value;

use super::CRD;
use crate::Fields;

/// The kinds that are served by default, each with the minor version of Kubernetes that brought it.
const BUILT_IN: [(u32, &str, &str); 23] = [
    (
        0,
        "v1",
        "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    (
        0,
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    ),
    (
        30,
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
    ),
    (0, "apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    (0, "apiregistration.k8s.io/v1", "APIService"),
    (0, "apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    (0, "autoscaling/v1", "HorizontalPodAutoscaler"),
    (23, "autoscaling/v2", "HorizontalPodAutoscaler"),
    (0, "batch/v1", "CronJob Job"),
    (0, "certificates.k8s.io/v1", "CertificateSigningRequest"),
    (0, "coordination.k8s.io/v1", "Lease"),
    (0, "discovery.k8s.io/v1", "EndpointSlice"),
    (0, "events.k8s.io/v1", "Event"),
    (29, "flowcontrol.apiserver.k8s.io/v1", "FlowSchema PriorityLevelConfiguration"),
    (0, "networking.k8s.io/v1", "Ingress IngressClass NetworkPolicy"),
    (33, "networking.k8s.io/v1", "IPAddress ServiceCIDR"),
    (0, "node.k8s.io/v1", "RuntimeClass"),
    (0, "policy/v1", "PodDisruptionBudget"),
    (0, "rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    (34, "resource.k8s.io/v1", "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"),
    (0, "scheduling.k8s.io/v1", "PriorityClass"),
    (0, "storage.k8s.io/v1", "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment"),
    (34, "storage.k8s.io/v1", "VolumeAttributesClass"),
];

/// In the forms of `--api-versions`.
pub(super) fn built_in(minor: u32) -> impl Iterator<Item = String> {
    let served = BUILT_IN.into_iter().filter(move |(since, ..)| *since <= minor);
    served
        .flat_map(|(_, version, kinds)| kinds.split(' ').flat_map(move |kind| forms(version, kind)))
}

/// Nothing, unless it is a CRD.
pub(super) fn defined_by(object: &Value) -> Vec<String> {
    let versions = object.items("/spec/versions").iter();
    let served = versions.filter(|version| object.kind() == CRD && version["served"] == true);
    let served = served.map(|it| format!("{}/{}", object.text("/spec/group"), it.text("/name")));
    served.flat_map(|version| forms(&version, object.text("/spec/names/kind"))).collect()
}

fn forms(api_version: &str, kind: &str) -> [String; 2] {
    [api_version.into(), format!("{api_version}/{kind}")]
}
