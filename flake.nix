{
  description = "Lockstep: an MPI that is the same on every node";

  # No inputs: every tool comes from the pins that `cargo xtask dist` reads, so the bytes are the same.
  # `cargo xtask fetch --nix` puts the pins in the store. See docs/nix.md.
  outputs = { self }:
    with builtins;
    let
      system = "x86_64-linux";
      toml = path: fromTOML (readFile path);
      lines = line: list: concatStringsSep "\n" (map line list);

      pinned = name: mode: hash: derivation {
        inherit name system;
        builder = "/bin/sh";
        args = [ "-c" "echo 'error: the store lacks ${name}; run cargo xtask fetch --nix'; exit 1" ];
        outputHashAlgo = "sha256";
        outputHashMode = mode;
        outputHash = hash;
      };

      # A pin's content, and where xtask's cache would have it.
      tree = name: hash: rec {
        place = "trees/${name}-${substring 0 16 hash}";
        content = pinned (baseNameOf place) "recursive" hash;
      };
      archive = folder: file: hash: {
        place = "downloads/${folder}/${file}";
        content = pinned file "flat" hash;
      };
      pin = name: source:
        let url = replaceStrings [ "{version}" ] [ source.version ] (head (source.urls or [ source.version ]));
        in if source ? tree then tree name source.tree else archive name (baseNameOf url) source.sha256;

      tools = mapAttrs pin (removeAttrs (toml ./recipes/toolchain.toml).tools [ "cmake" ]);
      recipe = name: ./recipes + "/${name}/recipe.toml";
      sources = concatMap
        (name: let inherit (toml (recipe name)) source; in if source ? folder then [ ] else [ (pin name source) ])
        (attrNames (removeAttrs (readDir ./recipes) [ "dist.toml" "image.toml" "toolchain.toml" ]));
      crates = map (crate: crate // archive "crates/${crate.name}" crate.version crate.checksum)
        (filter (crate: crate ? checksum) (toml ./Cargo.lock).package);

      busybox = "${tools.busybox.content}/bin/busybox";
      script = name: text: derivation {
        inherit name system text busybox;
        passAsFile = [ "text" ];
        builder = busybox;
        args = [ "sh" "-ec" ''. "$textPath"'' ];
      };

      # The folders of one of xtask's own steps.
      mounts = with tools; {
        inherit (tools) busybox make rust zig;
        "loader/libc" = host-libc;
        "loader/libgcc" = host-libgcc;
        "loader/libz" = host-libz;
        "std/x86_64" = rust-std-x86_64;
        source.content = self;
        store.content = storeDir;
      };

      # Compiles xtask as a step would, in its sandbox, which gives rustc a loader. xtask does the rest.
      dist = script "lockstep-dist" ''
        mkdir -p "$out" top/out top/crates
        cd top
        ${lines (crate: with crate; ''
          tar -C crates -xzf ${content}
          echo '{"files":{},"package":"${checksum}"}' >crates/${name}-${version}/.cargo-checksum.json
        '') crates}
        ${lines ({ place, content, ... }: ''
          path=${content}
          mkdir -p cache/${dirOf place}
          ln -s "/lockstep-build/store/''${path##*/}" cache/${place}
        '') (attrValues tools ++ sources ++ crates)}
        cp -R ${./xtask/src/build/tools} bin
        mkdir -p zig-cache ${toString (attrNames mounts)}

        exec env -i TOP=/lockstep-build "$busybox" unshare -r -m -n -u -i sh ${./xtask/src/build/sandbox.sh} "$PWD" "
          $(cat ${./xtask/src/build/prelude.sh})
          export ARCH=x86_64 TARGET_FLAGS= RUST_LINKER=host-gcc CC=host-gcc AR='/lockstep-build/zig/zig ar'
          cp -R source checkout
          chmod -R u+w checkout
          cd checkout
          cargo build --locked --package xtask
          export CARGO_MANIFEST_DIR=/lockstep-build/checkout/xtask LOCKSTEP_CACHE=/lockstep-build/cache
          ../target/x86_64-unknown-linux-gnu/debug/xtask dist --offline --out ../out
        " rw "$out" out ${toString (map (name: "ro ${mounts.${name}.content} ${name}") (attrNames mounts))}
      '';

      # Enough to run `cargo xtask` on a host that has glibc, but no Rust and no C compiler.
      toolchain = with tools; script "lockstep-toolchain" ''
        mkdir -p "$out/bin"
        cd "$out/bin"
        wrap() { printf '#!/bin/sh\nTOP=%s exec %s "$@"\n' "$out" "$2" >"$1"; chmod +x "$1"; }
        ln -s ${zig.content} ../zig
        ln -s ${rust.content}/bin/cargo cargo
        ln -s ${nix-bash.content}/bin/bash-static bash
        wrap host-gcc ${./xtask/src/build/tools}/host-gcc
        wrap ar '${zig.content}/zig ar'
        wrap rustc '${rust.content}/bin/rustc --sysroot ${rust-std-x86_64.content} -Clinker=host-gcc'
      '';
    in
    {
      packages.${system} = { inherit dist; default = dist; };
      checks.${system} = { inherit dist toolchain; };
      devShells.${system}.default = derivation {
        name = "lockstep-shell";
        inherit system;
        builder = "${toolchain}/bin/bash";
        outputs = [ "out" ];
        PATH = "${toolchain}/bin";
        CC = "host-gcc";
        CRATE_CC_NO_DEFAULTS = "1";
      };
    };
}
