fn main() {
    // `init` embeds these folders, and cargo cannot see into the macro that does it.
    for folder in ["examples/nvcf", "features", "kind-configs", "promises", "stack"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
