package example.brownout;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(BrownoutExtension.class)
class ExampleTest {
  @Test
  void theOperatorRetriesAFailedWrite(Brownout brownout) {
    var namespace = new Namespace();
    Target api = brownout.wrap(Namespace.CLUSTER.config());
    api.attach(logs -> Copier.start(api.config(), namespace.name, true));
    api.supplyWork(namespace::createWork);

    Fault fault = api.hold(Profile.builtin("write-fails-once"));
    namespace.createWork("meets-the-fault");
    fault.verify(Duration.ofSeconds(1));
  }
}
