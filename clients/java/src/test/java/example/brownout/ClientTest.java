package example.brownout;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import brownout.v1.ControlOuterClass.Match;
import brownout.v1.EventOuterClass.Protocol;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(BrownoutExtension.class)
class ClientTest {
  private static void assertFails(Fault fault, String evidence) {
    assertSays(assertThrows(AssertionError.class, () -> fault.verify(Duration.ZERO)), evidence);
  }

  private static void assertSays(Throwable error, String wanted) {
    assertTrue(error.getMessage().contains(wanted), error.getMessage());
  }

  private static Target cluster(Brownout brownout) {
    return brownout.wrap(Namespace.CLUSTER.config());
  }

  @Test
  void aSwallowedErrorIsCaught(Brownout brownout) {
    var namespace = new Namespace();
    Target api = cluster(brownout);
    api.attach(logs -> Copier.start(api.config(), namespace.name, false));
    api.supplyWork(namespace::createWork);
    Fault fault = api.hold(Profile.builtin("write-fails-once").set("within", "3s"));
    namespace.createWork("meets-the-fault");
    assertFails(fault, "was not tried again");
  }

  @Test
  void aSubjectThatHasStoppedWorkingFailsReconciles(Brownout brownout) {
    var namespace = new Namespace();
    Target api = cluster(brownout);
    Subject first = api.attach(logs -> Copier.start(api.config(), namespace.name, true));
    api.supplyWork(namespace::createWork);
    first.close();
    api.run(new ProcessBuilder("sleep", "600"));
    assertFails(
        api.hold(Profile.text("expect: [reconciles: {within: 1s}]")), "did not finish its work");
  }

  @Test
  void anExceptionAtStartUpIsACrash(Brownout brownout) {
    Target api = cluster(brownout);
    Fault fault = api.hold(Profile.builtin("apiserver-refused-at-startup").set("outage", "1h"));
    api.attach(logs -> Copier.start(api.config(), "default", true));
    assertFails(fault, "KubernetesClientException");
  }

  @Test
  void aProgramIsJudgedWithItsOutput(Brownout brownout) {
    Target api = cluster(brownout);
    Fault fault =
        api.hold(
            Profile.text("faults: [{target: apiserver, inject: {status: {code: 500}}}]").job());
    api.run(new ProcessBuilder("kubectl", "get", "--raw", "/api/v1/namespaces"));
    assertFails(fault, "Error from server (InternalError)");
  }

  @Test
  void aRestartOnPurposeIsNoFailure(Brownout brownout) {
    Target api = cluster(brownout);
    Subject first = api.run(new ProcessBuilder("sleep", "600"));
    Fault fault = api.hold(Profile.text("expect: [survives]"));
    first.close();
    api.run(new ProcessBuilder("sleep", "600"));
    fault.verify(Duration.ZERO);
  }

  @Test
  void convergesRunsAgainstTheRealCluster(Brownout brownout) {
    Target api = cluster(brownout);
    api.hold(Profile.text("expect: [converges: {command: kubectl get namespace default}]"))
        .verify(Duration.ZERO);
    assertFails(
        api.hold(
            Profile.text(
                "expect: [converges: {command: kubectl get namespace absent, within: 1s}]")),
        "FAIL");
  }

  @Test
  void aFaultEndsWhenItIsClosed(Brownout brownout) throws IOException {
    var loopback = InetAddress.getByName("127.0.0.1");
    try (var upstream = new ServerSocket(0, 1, loopback)) {
      Target target = brownout.wrap(Protocol.PROTOCOL_TCP, "127.0.0.1:" + upstream.getLocalPort());
      int port = URI.create("tcp://" + target.address()).getPort();
      Fault fault = target.hold(Profile.builtin("etcd-refused").set("outage", "1h"));
      assertThrows(ConnectException.class, () -> new Socket(loopback, port).close());
      fault.close();
      new Socket(loopback, port).close();
    }
  }

  @Test
  void mistakesAreNamed(Brownout brownout) {
    Target api = cluster(brownout);
    assertSays(
        assertThrows(BrownoutException.class, () -> api.hold(Profile.builtin("etcd-refuse"))),
        "did you mean `etcd-refused`");
    var create = Match.newBuilder().addVerb("create");
    assertSays(
        assertThrows(BrownoutException.class, () -> api.await(create, Duration.ofMillis(100))),
        "no response came at all");
  }
}
