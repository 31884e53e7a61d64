#!/bin/sh
# Wrote the videos beside it, which OpenCV cannot write.
H264="-c:v libx264 -pix_fmt yuv420p -crf 45"
ffmpeg -f lavfi -i testsrc=s=32x32:r=5 -t 12 $H264 -g 100 whole.mp4
ffmpeg -ss 8 -i whole.mp4 -c copy trimmed.mp4 && rm whole.mp4
ffmpeg -f lavfi -i testsrc=s=32x32:r=5:d=3 -f lavfi -i anullsrc=r=8000:cl=mono:d=9 $H264 -c:a flac long_sound.mkv
ffmpeg -f lavfi -i testsrc=s=32x32:r=2 -t 5 $H264 b_frames.avi
LONG="-f lavfi -i testsrc=s=32x32:r=5:d=3 -f lavfi -i anullsrc=r=8000:cl=mono:d=6"
ffmpeg $LONG $H264 -c:a aac long_sound.flv
ffmpeg $LONG $H264 -c:a aac -f mpegts long_sound.mts
ffmpeg $LONG -b:a 24k long_sound.wmv
ffmpeg $LONG long_sound.ogv
