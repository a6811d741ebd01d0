package example.brownout;

import brownout.v1.ControlOuterClass.ApplyRequest;

/** A profile, and how to apply it. Each method gives a changed copy. */
public final class Profile {
  final ApplyRequest request;

  private Profile(ApplyRequest.Builder request) {
    this.request = request.build();
  }

  public static Profile builtin(String name) {
    return new Profile(ApplyRequest.newBuilder().setBuiltin(name));
  }

  /** YAML or JSON. */
  public static Profile text(String text) {
    return new Profile(ApplyRequest.newBuilder().setText(text));
  }

  public Profile set(String param, Object value) {
    return new Profile(request.toBuilder().putParams(param, value.toString()));
  }

  /** Repeats an earlier run's random choices. */
  public Profile seed(long seed) {
    return new Profile(request.toBuilder().setSeed(seed));
  }

  /** The subject is one-shot. */
  public Profile job() {
    return new Profile(request.toBuilder().setJob(true));
  }

  /** Lets one of the profile's target names stand for another target than the one that holds it. */
  public Profile withTarget(String name, Target target) {
    return new Profile(request.toBuilder().putTargets(name, target.name()));
  }
}
