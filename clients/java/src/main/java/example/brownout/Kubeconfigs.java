package example.brownout;

import io.fabric8.kubernetes.client.Config;
import io.fabric8.kubernetes.client.ConfigBuilder;
import io.fabric8.kubernetes.client.utils.KubernetesSerialization;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Converts between fabric8's settings and the kubeconfigs that the server takes and gives. */
final class Kubeconfigs {
  private static final String ENTRY = "brownout";

  private Kubeconfigs() {}

  /** Puts files inline, because the server reads none for a caller. */
  static String selfContained(Config config) {
    var cluster = new HashMap<String, Object>();
    cluster.put("server", config.getMasterUrl());
    cluster.put("insecure-skip-tls-verify", config.isTrustCerts());
    cluster.put("certificate-authority-data", pem(config.getCaCertData(), config.getCaCertFile()));
    var user = new HashMap<String, Object>();
    user.put(
        "client-certificate-data", pem(config.getClientCertData(), config.getClientCertFile()));
    user.put("client-key-data", pem(config.getClientKeyData(), config.getClientKeyFile()));
    user.put(
        "token",
        config.getOauthToken() != null ? config.getOauthToken() : config.getAutoOAuthToken());
    var context = new HashMap<String, Object>(Map.of("cluster", ENTRY, "user", ENTRY));
    context.put("namespace", config.getNamespace());
    return new KubernetesSerialization()
        .asJson(
            Map.of(
                "apiVersion",
                "v1",
                "kind",
                "Config",
                "current-context",
                ENTRY,
                "clusters",
                entry("cluster", cluster),
                "users",
                entry("user", user),
                "contexts",
                entry("context", context)));
  }

  /** Keeps the original's time limits, retries and tokens. */
  static Config throughTarget(Config original, String kubeconfig) {
    Config target = Config.fromKubeconfig(kubeconfig);
    return new ConfigBuilder(original)
        .withAutoConfigure(false)
        .withMasterUrl(target.getMasterUrl())
        .withNoProxy(URI.create(target.getMasterUrl()).getHost())
        .withCaCertFile(null)
        .withCaCertData(target.getCaCertData())
        .withClientCertFile(null)
        .withClientCertData(target.getClientCertData())
        .withClientKeyFile(null)
        .withClientKeyData(target.getClientKeyData())
        .withClientKeyAlgo(target.getClientKeyAlgo())
        .build();
  }

  private static List<?> entry(String kind, Map<String, Object> settings) {
    settings.values().removeIf(Objects::isNull);
    return List.of(Map.of("name", ENTRY, kind, settings));
  }

  /** fabric8 takes its data in Base64 or as it is. A kubeconfig takes only the former. */
  private static String pem(String data, String file) {
    String text =
        data == null && file != null
            ? BrownoutException.plainly(() -> Files.readString(Path.of(file)))
            : data;
    if (text == null || !text.contains("-----BEGIN")) {
      return text;
    }
    return Base64.getEncoder().encodeToString(text.getBytes(StandardCharsets.UTF_8));
  }
}
