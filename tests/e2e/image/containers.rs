//! OCI image layouts and Docker's archives, made and unpacked by umoci and skopeo.

use serde_json::{Value, json};

use super::{native, two_layers};
use crate::support::{SOTRIM, Sandbox};

const SKOPEO: &str = "skopeo --insecure-policy copy -q";

/// The image `oci:app`. Its second layer has the program and hides some files that name exports,
/// and its third has no code.
fn with_image() -> Sandbox {
    let sandbox = native();
    two_layers(&sandbox);
    sandbox.write("root/hidden", "upper_spare");
    sandbox.write("root/emptied/old", "lower_spare");
    sandbox.write("root/seen", "lower_dead");
    sandbox.script(
        "mkdir -p second/emptied third; mv root/bin second; touch second/{.wh.hidden,emptied/.wh..wh..opq} third/last
        umoci init --layout oci; umoci new --image oci:app
        for layer in root second third; do
            tar cf layer.tar -C $layer .; umoci raw add-layer --image oci:app layer.tar
        done
        umoci gc --layout oci",
    );
    sandbox
}

fn json_in(sandbox: &Sandbox, path: &str) -> Value {
    serde_json::from_slice(&sandbox.read(path)).unwrap()
}

fn blob(layout: &str, descriptor: &Value) -> String {
    let digest = descriptor["digest"].as_str().unwrap();
    format!("{layout}/blobs/{}", digest.replace(':', "/"))
}

fn manifest(sandbox: &Sandbox, layout: &str) -> Value {
    let index = json_in(sandbox, &format!("{layout}/index.json"));
    json_in(sandbox, &blob(layout, &index["manifests"][0]))
}

#[track_caller]
fn assert_sealed(sandbox: &Sandbox, image: &str) {
    sandbox.script(&format!(
        "rm -rf out copy; {SKOPEO} {image} oci:copy:app; umoci raw unpack --rootless --image copy:app out
        test ! -e out/hidden -a ! -e out/emptied/old -a -e out/last"
    ));
    assert_eq!(sandbox.run("out/bin/app", "out/lib").success(), "42");
    assert_eq!(
        sandbox.exports_in_image("lib/libupper.so"),
        "upper_dead upper_live"
    );
    assert_eq!(
        sandbox.exports_in_image("lib/liblower.so"),
        "lower_dead lower_live"
    );
}

#[test]
fn layers_are_stacked_compacted_and_kept_apart() {
    let sandbox = with_image();
    let outcome = sandbox.sotrim("image oci -o small --drop-exports");
    assert!(
        outcome.stderr.contains("must be signed again"),
        "{outcome:?}"
    );
    assert_sealed(&sandbox, "oci:small:app");
    let [old, new] = ["oci", "small"].map(|layout| manifest(&sandbox, layout));
    let is_same = [0, 1, 2].map(|layer| old["layers"][layer] == new["layers"][layer]);
    assert_eq!(is_same, [false, false, true]);

    for format in ["docker-archive", "oci-archive"] {
        sandbox.script(&format!(
            "rm -f in.tar; {SKOPEO} oci:oci:app {format}:in.tar:app:latest
            $SOTRIM image - -o - --drop-exports <in.tar >small.tar"
        ));
        assert_sealed(&sandbox, &format!("{format}:small.tar:app:latest"));
    }
}

/// Adds a blob to `oci`, and returns its descriptor.
fn add_blob(sandbox: &Sandbox, media_type: &str, contents: &Value) -> Value {
    sandbox.write("blob", contents.to_string());
    let digest = sandbox
        .script("sum=$(sha256sum blob | head -c64); cp blob oci/blobs/sha256/$sum; printf $sum");
    json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": sandbox.read("blob").len()})
}

#[test]
fn an_index_loses_the_attestations_of_its_old_images() {
    const INDEX: &str = "application/vnd.oci.image.index.v1+json";
    let sandbox = with_image();
    let mut index = json_in(&sandbox, "oci/index.json");
    let image = index["manifests"][0].clone();
    let statement = add_blob(&sandbox, "application/vnd.in-toto+json", &json!({}));
    let attestation =
        json!({"schemaVersion": 2, "config": statement, "layers": [statement], "subject": image});
    let attestation = add_blob(&sandbox, image["mediaType"].as_str().unwrap(), &attestation);
    let inner = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [image, attestation]});
    index["manifests"][0] = add_blob(&sandbox, INDEX, &inner);
    index["manifests"][0]["annotations"] = image["annotations"].clone();
    sandbox.write("oci/index.json", index.to_string());

    let outcome = sandbox.sotrim("image oci -o small --drop-exports");
    assert!(
        outcome.stderr.contains("describes the old image"),
        "{outcome:?}"
    );
    assert_eq!(
        manifest(&sandbox, "small")["manifests"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_sealed(&sandbox, "oci:small:app");
}

#[test]
fn a_layer_may_lack_its_end_and_write_through_a_lower_link() {
    let sandbox = with_image();
    sandbox.script(
        "mkdir -p links via/run; ln -s /var/run links/run; cp root/lib/libupper.so via/run/libplug.so
        tar cf links.tar -C links run; tar cf via.tar -C via run/libplug.so
        for layer in links via; do umoci raw add-layer --image oci:app $layer.tar; done
        umoci insert --image oci:app root/lib/libupper.so /lib/libupper.so
        $SOTRIM image oci -o small; umoci raw unpack --rootless --image small:app out",
    );
    assert_eq!(sandbox.run("out/bin/app", "out/lib").success(), "42");
    for path in ["out/lib/libupper.so", "out/var/run/libplug.so"] {
        assert!(sandbox.read(path).len() < sandbox.read("root/lib/libupper.so").len());
    }
}

#[test]
fn a_damaged_image_is_refused() {
    let sandbox = with_image();
    let layer = blob("oci", &manifest(&sandbox, "oci")["layers"][0]);
    sandbox.script(&format!("echo >>{layer}"));
    sandbox.assert_refuses(SOTRIM, "image oci -o out", 1, "does not match its digest");
    sandbox.script(&format!("rm {layer}"));
    sandbox.assert_refuses(SOTRIM, "image oci -o out", 1, "is missing");
}
