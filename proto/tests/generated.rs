//! The generated code is committed, so that building needs no protobuf compiler.

use std::fs;
use std::path::Path;

#[test]
fn generated_code_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut compiler = protox::Compiler::new([root]).unwrap();
    compiler
        .include_imports(true)
        .include_source_info(true)
        .open_file("brownout/v1/control.proto")
        .unwrap();
    let fresh = tempfile::tempdir().unwrap();
    fs::write(fresh.path().join("descriptors.binpb"), compiler.encode_file_descriptor_set())
        .unwrap();
    let generator = tonic_prost_build::configure()
        .out_dir(fresh.path())
        .btree_map(".")
        .emit_rerun_if_changed(false);
    generator.compile_fds(compiler.file_descriptor_set()).unwrap();

    for name in ["descriptors.binpb", "brownout.v1.rs"] {
        let (committed, generated) =
            (root.join("src/generated").join(name), fs::read(fresh.path().join(name)).unwrap());
        if std::env::var_os("BROWNOUT_REGENERATE").is_some() {
            fs::write(&committed, &generated).unwrap();
        }
        assert!(
            fs::read(&committed).unwrap() == generated,
            "{name} is out of date: run scripts/generate"
        );
    }
}
