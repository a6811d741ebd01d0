package subjects;

import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.GenericKubernetesResource;
import io.fabric8.kubernetes.api.model.GenericKubernetesResourceList;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.dsl.NonDeletingOperation;
import io.fabric8.kubernetes.client.dsl.NonNamespaceOperation;
import io.fabric8.kubernetes.client.dsl.Resource;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** What {@code python/life_work.py} describes, for one kind. */
final class Life {
  private final KubernetesClient client;
  private final NonNamespaceOperation<
          GenericKubernetesResource,
          GenericKubernetesResourceList,
          Resource<GenericKubernetesResource>>
      objects;
  private final Set<String> dropped = ConcurrentHashMap.newKeySet();
  private volatile boolean hadOutage;
  private volatile boolean inOutage;

  Life(KubernetesClient client, String namespace, String kind) {
    this.client = client;
    objects = client.genericKubernetesResources(Widgets.definition(kind)).inNamespace(namespace);
    if (!Widgets.FLAW.isEmpty()) {
      Executors.newSingleThreadScheduledExecutor()
          .scheduleWithFixedDelay(this::noticeOutage, 0, 300, TimeUnit.MILLISECONDS);
    }
  }

  private static String revision(GenericKubernetesResource object) {
    return object.getMetadata().getUid() + "/" + object.getMetadata().getGeneration();
  }

  private void noticeOutage() {
    try {
      var present = objects.list().getItems();
      if (inOutage) {
        present.forEach(object -> dropped.add(revision(object)));
      }
      inOutage = false;
    } catch (KubernetesClientException error) {
      inOutage = true;
      hadOutage = true;
    }
  }

  private boolean neglects(GenericKubernetesResource object) {
    return hadOutage
        && switch (Widgets.FLAW) {
          case "drops-work" -> inOutage || dropped.contains(revision(object));
          case "second-controller-dead" -> object.getKind().equals("Gadget");
          case "stops-updating" -> !object.isMarkedForDeletion() && object.get("status") != null;
          case "stops-deleting" -> object.isMarkedForDeletion();
          default -> false;
        };
  }

  void reconcile(String name) {
    GenericKubernetesResource object = objects.withName(name).get();
    if (object == null || neglects(object)) {
      return;
    }
    var metadata = object.getMetadata();
    Number replicas = object.get("spec", "replicas");
    Number observed = object.get("status", "observedGeneration");
    var part =
        client.resource(
            new ConfigMapBuilder()
                .addToData("replicas", String.valueOf(replicas == null ? 0 : replicas))
                .withNewMetadata()
                .withNamespace(metadata.getNamespace())
                .withName(object.getKind().toLowerCase(Locale.ROOT) + "-" + name)
                .endMetadata()
                .build());
    if (object.isMarkedForDeletion()) {
      part.delete();
      metadata.setFinalizers(List.of());
      objects.resource(object).update();
    } else if (metadata.getFinalizers().isEmpty()) {
      metadata.setFinalizers(List.of("brownout.example/parts"));
      objects.resource(object).update();
    } else if (observed == null || observed.longValue() != metadata.getGeneration()) {
      boolean givesUp = hadOutage && Widgets.FLAW.equals("gives-up");
      if (!givesUp) {
        part.createOr(NonDeletingOperation::update);
      }
      String phase = givesUp ? "Failed" : "Ready";
      object.setAdditionalProperty(
          "status", Map.of("phase", phase, "observedGeneration", metadata.getGeneration()));
      objects.resource(object).updateStatus();
    }
  }
}
