package example.brownout;

import java.util.Optional;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;

/**
 * Gives a test's {@link Brownout} parameter a server whose targets, faults and subjects end with
 * the test.
 */
public final class BrownoutExtension implements ParameterResolver, AfterEachCallback {
  private static final ExtensionContext.Namespace OWN =
      ExtensionContext.Namespace.create(BrownoutExtension.class);

  @Override
  public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
    return parameter.getParameter().getType() == Brownout.class
        && context.getTestMethod().isPresent();
  }

  @Override
  public Brownout resolveParameter(ParameterContext parameter, ExtensionContext context) {
    return context
        .getStore(OWN)
        .getOrComputeIfAbsent(Brownout.class, key -> Brownout.start(), Brownout.class);
  }

  @Override
  public void afterEach(ExtensionContext context) {
    Optional.ofNullable(context.getStore(OWN).remove(Brownout.class, Brownout.class))
        .ifPresent(Brownout::close);
  }
}
