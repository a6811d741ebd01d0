//! `brownout serve`.

use brownout_base::Error;
use brownout_host::files;
use brownout_project::profiles;
use brownout_proto::DEFAULT_ADDRESS;
use brownout_server::control;
use brownout_standalone::{CAPTURE_CONTROL, CaptureSpec, ServeSpec};
use tokio::runtime::Handle;

use crate::args::Serve;
use crate::exit::Status;
use crate::{reporter, terminal};

pub async fn serve(args: Serve, traffic: Handle) -> Result<Status, Error> {
    let is_dry_run = args.capturing.dry_run;
    let spec = spec(args)?;
    if is_dry_run {
        terminal::print(brownout_standalone::capture_rules(&spec).await?);
        return Ok(Status::Pass);
    }
    let report =
        brownout_standalone::serve(&spec, traffic, &reporter::updates_with_verdicts_as_notes())
            .await?;
    Ok(report.as_ref().map_or(Status::Pass, Status::from))
}

fn spec(args: Serve) -> Result<ServeSpec, Error> {
    let mut outputs = args.records.outputs();
    outputs.extend(args.state.as_deref().map(|path| ("--state", path)));
    outputs.extend(args.write_kubeconfig.as_deref().map(|path| ("--write-kubeconfig", path)));
    let inputs = args.profile.iter().map(Into::into).chain(args.targets.spec().files());
    files::check_apart(
        &outputs,
        &Vec::from_iter(inputs.chain(args.credentials.control_token_file.clone())),
    )?;
    let flags = args.capturing;
    let capture = (!flags.capture.is_empty()).then(|| CaptureSpec {
        ports: flags.capture,
        uid: flags.uid,
        cgroup: flags.cgroup,
        unit: flags.unit,
        incoming: flags.incoming,
        pki: flags.pki,
        reset_existing: flags.reset_existing,
        stay: flags.stay,
        host_root: flags.host.host_root,
        state: args.state,
        // State files hold these words.
        identity: std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect(),
    });
    let usual_address = if capture.is_some() { CAPTURE_CONTROL } else { DEFAULT_ADDRESS };
    Ok(ServeSpec {
        profiles: profiles::load_together(&args.profile, &args.tuning.params())?,
        reports: args.records.reports.files()?,
        control: control::Options {
            address: args.control.unwrap_or_else(|| usual_address.into()),
            token: files::token(args.credentials.control_token_file.as_deref())?,
            cert: args.credentials.control_cert,
            key: args.credentials.control_key,
            client_ca: args.control_client_ca,
            keepalive: args.keepalive,
        },
        targets: args.targets.spec(),
        write_kubeconfig: args.write_kubeconfig,
        kubeconfig_listen: args.kubeconfig_listen,
        seed: args.tuning.seed,
        metrics: args.metrics,
        journal: args.records.journal,
        lifetime: args.lifetime,
        until_stdin_closes: args.until_stdin_closes,
        capture,
    })
}
