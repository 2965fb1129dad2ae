fn main() {
    println!("loud: {}, checksum {:x}", cfg!(feature = "loud"), adler2::adler32_slice(b"Wikipedia"));
}
