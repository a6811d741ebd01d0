version: v2
lint:
  use: [STANDARD, COMMENT_ENUM, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE]
  # The service is brownout.v1.Control.
  except: [SERVICE_SUFFIX]
breaking:
  use: [FILE]
