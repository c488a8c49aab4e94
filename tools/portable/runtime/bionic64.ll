; bionic takes the two sizes as size_t, and the upper half of a register that passes a socklen_t may hold anything.
declare i32 @getnameinfo(ptr, i32, ptr, i64, ptr, i64, i32)

define hidden i32 @__sotrim_getnameinfo(ptr %address, i32 %size, ptr %host, i32 %host_size, ptr %service,
                                        i32 %service_size, i32 %flags) #0 {
  %wide_host_size = zext i32 %host_size to i64
  %wide_service_size = zext i32 %service_size to i64
  %error = tail call i32 @getnameinfo(ptr %address, i32 %size, ptr %host, i64 %wide_host_size, ptr %service,
                                      i64 %wide_service_size, i32 %flags)
  ret i32 %error
}
