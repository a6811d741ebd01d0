package example.brownout;

import brownout.v1.ControlGrpc;
import brownout.v1.ControlGrpc.ControlBlockingStub;
import brownout.v1.ControlOuterClass.AddTargetRequest;
import brownout.v1.ControlOuterClass.AddTargetResponse;
import brownout.v1.ControlOuterClass.RemoveTargetRequest;
import brownout.v1.EventOuterClass.Endpoint;
import brownout.v1.EventOuterClass.Protocol;
import com.google.protobuf.ByteString;
import io.fabric8.kubernetes.client.Config;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.MetadataUtils;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Function;

/** A connection to a server. Closing it undoes everything that was done through it. */
public final class Brownout implements AutoCloseable {
  private static final Duration CALL_TIMEOUT = Duration.ofMinutes(1);

  final String address;
  final String token;
  final boolean hasTls;
  private final ControlBlockingStub control;
  private final Deque<Runnable> cleanup = new ArrayDeque<>();

  private Brownout(String address, String token, ChannelCredentials credentials) {
    this.address = address;
    this.token = Objects.requireNonNullElse(token, "");
    hasTls = !(credentials instanceof InsecureChannelCredentials);
    ManagedChannel channel =
        Grpc.newChannelBuilder(address, credentials).proxyDetector(target -> null).build();
    onClose(channel::shutdownNow);
    var headers = new Metadata();
    if (!this.token.isEmpty()) {
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    }
    control =
        ControlGrpc.newBlockingStub(channel)
            .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  /**
   * Dials BROWNOUT_CONTROL, with BROWNOUT_TOKEN, if that is set. Otherwise starts BROWNOUT_BIN, or
   * {@code brownout} from PATH.
   */
  public static Brownout start() {
    return Program.variable("BROWNOUT_CONTROL")
        .map(address -> dial(address, System.getenv("BROWNOUT_TOKEN")))
        .orElseGet(() -> launch(List.of("serve", "--control=127.0.0.1:0", "--until-stdin-closes")));
  }

  static Brownout launch(List<String> arguments) {
    Program program = Program.begin(Program.command(arguments));
    Brownout brownout = dial(program.said("control"), System.getenv("BROWNOUT_TOKEN"));
    brownout.cleanup.addLast(program::close);
    return brownout;
  }

  /** Dials HOST:PORT or unix:PATH. The token may be null. */
  public static Brownout dial(String address, String token) {
    return dial(address, token, InsecureChannelCredentials.create());
  }

  /** Dials with TLS. */
  public static Brownout dial(String address, String token, ChannelCredentials credentials) {
    return new Brownout(address, token, credentials);
  }

  /** Every RPC, as generated. */
  public ControlBlockingStub control() {
    return control;
  }

  /**
   * Puts a private target in front of a cluster. Give the target's config to the operator, and keep
   * the original for assertions.
   */
  public Target wrap(Config original) {
    var kubeconfig = ByteString.copyFromUtf8(Kubeconfigs.selfContained(original));
    return addTarget(AddTargetRequest.newBuilder().setKubeconfig(kubeconfig).build(), original);
  }

  /** Puts a private target in front of any server. */
  public Target wrap(Protocol protocol, String upstream) {
    return addTarget(
        AddTargetRequest.newBuilder()
            .setProtocol(protocol)
            .addEndpoints(Endpoint.newBuilder().setUpstream(upstream))
            .build());
  }

  /** {@code wrap} with every setting, TLS included. */
  public Target addTarget(AddTargetRequest request) {
    return addTarget(request, Config.empty());
  }

  private Target addTarget(AddTargetRequest request, Config original) {
    AddTargetResponse added = call(stub -> stub.addTarget(request));
    String name = added.getTarget().getName();
    undoOnClose(stub -> stub.removeTarget(RemoveTargetRequest.newBuilder().setName(name).build()));
    String listen = added.getTarget().getEndpoints(0).getListen();
    if (added.getKubeconfig().isEmpty()) {
      return new Target(this, name, listen, null, null);
    }
    Config config = Kubeconfigs.throughTarget(original, added.getKubeconfig().toStringUtf8());
    return new Target(
        this,
        name,
        listen,
        new Target.Route(config, save(added.getKubeconfig())),
        save(request.getKubeconfig()));
  }

  private Path save(ByteString kubeconfig) {
    Path path =
        BrownoutException.plainly(
            () -> Files.write(Files.createTempFile("kubeconfig", ""), kubeconfig.toByteArray()));
    onClose(() -> BrownoutException.plainly(() -> Files.deleteIfExists(path)));
    return path;
  }

  /** Makes an RPC that never waits for traffic. */
  <T> T call(Function<ControlBlockingStub, T> rpc) {
    return BrownoutException.plainly(() -> rpc.apply(promptly()));
  }

  ControlBlockingStub promptly() {
    return control.withDeadlineAfter(CALL_TIMEOUT);
  }

  synchronized void onClose(Runnable action) {
    cleanup.push(action);
  }

  void undoOnClose(Consumer<ControlBlockingStub> rpc) {
    onClose(
        () -> {
          try {
            rpc.accept(promptly());
          } catch (StatusRuntimeException gone) {
            // A server that is gone has nothing left to undo.
          }
        });
  }

  @Override
  public synchronized void close() {
    Runnable last = cleanup.poll();
    if (last == null) {
      return;
    }
    try {
      last.run();
    } finally {
      close();
    }
  }

  static com.google.protobuf.Duration convert(Duration duration) {
    return com.google.protobuf.Duration.newBuilder()
        .setSeconds(duration.getSeconds())
        .setNanos(duration.getNano())
        .build();
  }
}
