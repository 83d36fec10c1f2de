fn main() {
    // `init --example` embeds these folders, and cargo cannot see into the macro that does it.
    for folder in ["features", "kind-configs", "promises", "stack"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
