/* What a library needs to read the files that are loaded with it. */
#pragma once
#include <sotrim/types.h>

#define ELFMAG "\177ELF"
#define SELFMAG 4
#define EI_CLASS 4
#define EI_DATA 5
#define EI_NIDENT 16
#define ELFCLASS32 1
#define ELFCLASS64 2
#define ELFDATA2LSB 1
#define ET_REL 1
#define ET_EXEC 2
#define ET_DYN 3
#define EM_386 3
#define EM_MIPS 8
#define EM_ARM 40
#define EM_X86_64 62
#define EM_AARCH64 183
#define PT_NULL 0
#define PT_LOAD 1
#define PT_DYNAMIC 2
#define PT_INTERP 3
#define PT_NOTE 4
#define PT_PHDR 6
#define PT_TLS 7
#define PT_GNU_EH_FRAME 0x6474e550
#define PT_GNU_STACK 0x6474e551
#define PT_GNU_RELRO 0x6474e552
#define PT_ARM_EXIDX 0x70000001
#define PF_X 1
#define PF_W 2
#define PF_R 4
#define NT_GNU_BUILD_ID 3
#define SHN_UNDEF 0
#define SHN_ABS 0xfff1
#define SHT_PROGBITS 1
#define SHT_SYMTAB 2
#define SHT_STRTAB 3
#define SHT_NOTE 7
#define SHT_NOBITS 8
#define SHT_DYNSYM 11
#define STB_LOCAL 0
#define STB_GLOBAL 1
#define STB_WEAK 2
#define STT_NOTYPE 0
#define STT_OBJECT 1
#define STT_FUNC 2
#define STT_TLS 6
#define DT_NULL 0
#define DT_NEEDED 1
#define DT_PLTRELSZ 2
#define DT_PLTGOT 3
#define DT_HASH 4
#define DT_STRTAB 5
#define DT_SYMTAB 6
#define DT_RELA 7
#define DT_RELASZ 8
#define DT_STRSZ 10
#define DT_SYMENT 11
#define DT_SONAME 14
#define DT_REL 17
#define DT_RELSZ 18
#define DT_PLTREL 20
#define DT_DEBUG 21
#define DT_JMPREL 23
#define DT_RUNPATH 29
#define DT_FLAGS 30
#define DT_GNU_HASH 0x6ffffef5
#define DT_VERSYM 0x6ffffff0
#define AT_NULL 0
#define AT_PHDR 3
#define AT_PHENT 4
#define AT_PHNUM 5
#define AT_PAGESZ 6
#define AT_BASE 7
#define AT_FLAGS 8
#define AT_ENTRY 9
#define AT_UID 11
#define AT_EUID 12
#define AT_GID 13
#define AT_EGID 14
#define AT_PLATFORM 15
#define AT_HWCAP 16
#define AT_CLKTCK 17
#define AT_SECURE 23
#define AT_RANDOM 25
#define AT_HWCAP2 26
#define AT_EXECFN 31
#define AT_SYSINFO_EHDR 33
#define AT_MINSIGSTKSZ 51
#define ELF32_ST_BIND(info) ((unsigned char)(info) >> 4)
#define ELF32_ST_TYPE(info) ((info) & 15)
#define ELF64_ST_BIND(info) ELF32_ST_BIND(info)
#define ELF64_ST_TYPE(info) ELF32_ST_TYPE(info)

#define __ELF_TYPES(Elf, Natural, Signed) \
  typedef uint16_t Elf##_Half; \
  typedef uint32_t Elf##_Word; \
  typedef int32_t Elf##_Sword; \
  typedef uint64_t Elf##_Xword; \
  typedef int64_t Elf##_Sxword; \
  typedef Natural Elf##_Addr, Elf##_Off; \
  typedef struct { \
    unsigned char e_ident[EI_NIDENT]; \
    uint16_t e_type, e_machine; \
    uint32_t e_version; \
    Natural e_entry, e_phoff, e_shoff; \
    uint32_t e_flags; \
    uint16_t e_ehsize, e_phentsize, e_phnum, e_shentsize, e_shnum, e_shstrndx; \
  } Elf##_Ehdr; \
  typedef struct { \
    uint32_t sh_name, sh_type; \
    Natural sh_flags, sh_addr, sh_offset, sh_size; \
    uint32_t sh_link, sh_info; \
    Natural sh_addralign, sh_entsize; \
  } Elf##_Shdr; \
  typedef struct { Signed d_tag; union { Natural d_val, d_ptr; } d_un; } Elf##_Dyn; \
  typedef struct { Natural r_offset, r_info; } Elf##_Rel; \
  typedef struct { Natural r_offset, r_info; Signed r_addend; } Elf##_Rela; \
  typedef struct { uint32_t n_namesz, n_descsz, n_type; } Elf##_Nhdr
__ELF_TYPES(Elf32, uint32_t, int32_t);
__ELF_TYPES(Elf64, uint64_t, int64_t);

typedef struct { uint32_t p_type, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_flags, p_align; } Elf32_Phdr;
typedef struct { uint32_t p_type, p_flags; uint64_t p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align; } Elf64_Phdr;
typedef struct { uint32_t st_name, st_value, st_size; unsigned char st_info, st_other; uint16_t st_shndx; } Elf32_Sym;
typedef struct { uint32_t st_name; unsigned char st_info, st_other; uint16_t st_shndx; uint64_t st_value, st_size; } Elf64_Sym;
