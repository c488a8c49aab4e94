// jpeg FILE baseline|progressive|arithmetic: decodes the picture, encodes it at four qualities, and decodes those.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

static unsigned char file[1 << 20], pixels[4 << 20];
static unsigned width, height;
static unsigned long checksum;

static void decode(const unsigned char *bytes, unsigned long size) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, bytes, size);
    jpeg_read_header(&decoder, TRUE);
    jpeg_start_decompress(&decoder);
    width = decoder.output_width, height = decoder.output_height;
    while (decoder.output_scanline < height) {
        unsigned char *row = pixels + decoder.output_scanline * width * 3;
        jpeg_read_scanlines(&decoder, &row, 1);
        checksum = checksum * 31 + row[width];
    }
    jpeg_finish_decompress(&decoder);
    jpeg_destroy_decompress(&decoder);
}

static void encode(const char *mode, int quality, unsigned char **bytes, unsigned long *size) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, bytes, size);
    encoder.image_width = width, encoder.image_height = height;
    encoder.input_components = 3, encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, quality, TRUE);
    if (!strcmp(mode, "progressive")) jpeg_simple_progression(&encoder);
    encoder.arith_code = !strcmp(mode, "arithmetic");
    jpeg_start_compress(&encoder, TRUE);
    while (encoder.next_scanline < height) {
        unsigned char *row = pixels + encoder.next_scanline * width * 3;
        jpeg_write_scanlines(&encoder, &row, 1);
    }
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
}

int main(int argc, char **argv) {
    size_t file_size = fread(file, 1, sizeof file, fopen(argv[1], "r"));
    for (int quality = 75; quality < 95; quality += 5) {
        unsigned char *bytes = NULL;
        unsigned long size = 0;
        decode(file, file_size);
        encode(argv[2], quality, &bytes, &size);
        decode(bytes, size);
        free(bytes);
    }
    printf("%lx\n", checksum);
}
